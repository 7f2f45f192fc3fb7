"""An admin's own recipes, the lock file, and the platform's requirement file."""

import json
import zipfile

import pytest

from pai_management.bundle import BundleRequest, build_bundle
from pai_management.bundle.kubernetes_versions import choose_version
from pai_management.bundle.lock_file import read_lock_file
from pai_management.bundle.recipes import read_recipes
from pai_management.progress import Progress
from scripts import pin_platform_requirements
from tests.support.bundles import problems_of, unpack


def write(folder, name, text, encoding="utf-8"):
    path = folder / "services/own" / name
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding)
    return path


def test_the_platforms_requirements_are_in_step_with_the_lock():
    for image, file in pin_platform_requirements.REQUIREMENTS.items():
        expected = pin_platform_requirements.requirements_text(image)
        assert file.read_text() == expected, "run `python scripts/pin_platform_requirements.py`"


@pytest.mark.parametrize(
    ("name", "text", "line", "said"),
    [
        ("own", "command: [a]\ndebian-pakages: [b]", ":2", "debian-packages"),
        ("own", "\nextends: pyhton", ":2", "postgresql, prometheus, python"),
        ("own", "extends: own", ":1", "extend itself"),
        ("own", "python-requirements: absent.txt", ":1", "absent.txt"),
        ("own", "users:\n  root: 0", ":2", "0"),
        ("own", "also-named: [short]", ":1", "docker.io/"),
        ("own", "format: 2", ":1", "1"),
        ("etcd", "{}", "", "cannot be named etcd"),
        ("My Image", "{}", "", "lower-case"),
    ],
)
def test_a_mistake_is_named_at_its_line(tmp_path, name, text, line, said):
    path = write(tmp_path, f"{name}.image.yaml", text)
    [problem] = problems_of(read_recipes, tmp_path)
    assert problem.where == f"{path}{line}"
    assert said in problem.cause + problem.fix


def test_an_own_image_gets_its_wheels_through_pips_settings(
    use_new_cache, no_registries, tmp_path, monkeypatch
):
    cache = use_new_cache(warm=True)
    wheel = tmp_path / "wheels/greeter-1.0-cp313-cp313-manylinux_2_28_x86_64.whl"
    wheel.parent.mkdir()
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("greeter-1.0.data/purelib/greeter.py", "print('hello')")
        archive.writestr(
            "greeter-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: greeter\nVersion: 1.0\n"
        )
        archive.writestr("greeter-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\n")
    monkeypatch.setenv("PIP_FIND_LINKS", str(wheel.parent))
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    write(tmp_path, "needs.txt", "greeter\r\n", "utf-16")
    recipe = "extends: python\npython-requirements: needs.txt\nenvironment: {MODE: 0750}"
    path = write(tmp_path, "own.image.yaml", recipe, "utf-8-sig")
    request = BundleRequest("amd64", folder=tmp_path)

    image = build_bundle(request, Progress()).images["own"]
    root = unpack(image.layers[-2:], tmp_path / "root")
    names = {
        path.name for path in (root / "usr/local/lib/python3.13/dist-packages").rglob("greeter.*")
    }
    assert names == {"greeter.py", "greeter.cpython-313.pyc"}
    assert "MODE=0750" in json.loads(image.config.path.read_text())["config"]["Env"]

    [locked] = read_lock_file(tmp_path)["packages/amd64"].parts["own wheels"].packages
    for sha256 in (locked.sha256, image.layers[-2].sha256):
        (cache / "bundle/blobs" / sha256).unlink()
    with zipfile.ZipFile(wheel, "a") as archive:
        archive.writestr("stowaway.py", "")
    [problem] = problems_of(build_bundle, request, Progress())
    assert problem.where == str(path)
    assert locked.sha256 in problem.detail


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('{"format": 1,\n<<<<<<< HEAD', "bundle-lock.json:2: This is not JSON"),
        ('{"format": 2}', "format 1, not 2"),
        ("[]", "The file"),
        ("[" * 100_000, "nested"),
        ('{"format": 1, "bundles": {"packages/amd64": {}}}', "packages/amd64.kubernetes"),
    ],
    ids=range(5),
)
def test_a_broken_lock_file_is_explained_and_left_alone(tmp_path, text, said):
    (tmp_path / "bundle-lock.json").write_text(text)
    [problem] = problems_of(build_bundle, BundleRequest("amd64", folder=tmp_path), Progress())
    assert said in str(problem)
    assert (tmp_path / "bundle-lock.json").read_text() == text


@pytest.mark.parametrize(
    ("wanted", "locked", "chosen"),
    [
        (None, [], "1.34.3"),
        (None, ["1.33.2"], "1.33.2"),
        ("1.33", [], "1.33.4"),
        ("1.33", ["1.33.2"], "1.33.2"),
        ("1.34", ["1.33.2"], "1.34.3"),
        ("1.34.0", ["1.34.3"], "1.34.0"),
    ],
)
def test_a_cluster_keeps_its_version_until_another_is_named(wanted, locked, chosen):
    assert choose_version(wanted, "packages", locked) == chosen


@pytest.mark.parametrize("wanted", ["1.9.4", "1.36", "1.99.0"])
def test_a_version_out_of_reach_gets_those_within(wanted):
    [problem] = problems_of(choose_version, wanted, "packages", [])
    assert "1.33.4, 1.34.3" in problem.fix
