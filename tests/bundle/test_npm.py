"""Browser libraries, from a local registry. Other addresses here are only parsed."""

import hashlib
import io
import os
import tarfile
from contextlib import closing

import pytest

from pai_management.bundle.browser_libraries import LIBRARIES, libraries_layer
from pai_management.bundle.npm import npm_mirror
from pai_management.bundle.recipes import NpmPackage
from tests.support.bundles import new_workshop, problems_of, unpack

FILES = {"LICENSE": b"MIT", "dist/draw.js": b"draw()", "dist/draw.js.map": b"{}"}
PUBLIC = "https://registry.npmjs.org"


@pytest.fixture(autouse=True)
def npmrc(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.lower().startswith("npm_config_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("NPM_CONFIG_GLOBALCONFIG", str(tmp_path / "shared-npmrc"))
    return tmp_path / ".npmrc"


@pytest.fixture
def build(web, npmrc, tmp_path):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for path, content in FILES.items():
            member = tarfile.TarInfo(f"package/{path}")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    web.put("npm/draw/-/draw-1.2.3.tgz", packed.getvalue())
    npmrc.write_text(f"registry={web.url}/npm/\n{web.url[5:]}/npm/:_authToken=s3cret\n")
    pin = {"version": "1.2.3", "sha256": hashlib.sha256(packed.getvalue()).hexdigest()}

    def layer(**changes):
        wanted = {"draw": NpmPackage(**pin | {"files": ["dist/draw.js"]} | changes)}
        with closing(new_workshop(tmp_path / "cache")) as workshop:
            return libraries_layer(workshop, "tool", wanted)

    return layer


def test_the_named_files_and_the_licence_come_once_from_npms_registry(build, web, tmp_path):
    folder = unpack([build().blob], tmp_path / "root") / LIBRARIES / "draw@1.2.3"
    found = {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}
    assert found == {"LICENSE": b"MIT", "dist/draw.js": b"draw()"}
    build()
    assert [headers["Authorization"] for _, headers in web.requests] == ["Bearer s3cret"]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"sha256": "0" * 64}, "is not the file that was expected"),
        ({"version": "9.9.9"}, "draw 9.9.9, which this mirror does not offer"),
        ({"files": ["draw.js"]}, "draw 1.2.3 has no draw.js"),
    ],
)
def test_a_wrong_pin_is_refused(build, changes, cause):
    [problem] = problems_of(build, **changes)
    assert cause in problem.cause and "s3cret" not in repr(problem)


@pytest.mark.parametrize(
    ("text", "url"),
    [
        ("", PUBLIC),
        ("; registry=https://old.example\n@team:registry=https://team.example", PUBLIC),
        ('\ufeff registry = "https://own.example/npm/" ; ours\r\n', "https://own.example/npm"),
        ("registry=https://${SITE}/npm", "https://own.example/npm"),
        (
            "registry=https://own.example\n//own.example/:_auth=dTpwQA==",
            "https://u:p%40@own.example",
        ),
        (
            "registry=https://own.example\n//own.example/:username=u\n//own.example/:_password=cA==",
            "https://u:p@own.example",
        ),
        ("registry=https://own.example.org\n//own.example:_authToken=x", "https://own.example.org"),
    ],
)
def test_npmrc_names_the_registry_and_its_own_login(npmrc, monkeypatch, text, url):
    monkeypatch.setenv("SITE", "own.example")
    npmrc.write_text(text)
    assert (npm_mirror().url, npm_mirror().token) == (url, None)


def test_a_variable_wins_and_the_installations_file_fills_in(npmrc, tmp_path, monkeypatch):
    shared = (
        "https-proxy=http://proxy.example:3128\nnoproxy=.near.example\nregistry=https://a.example"
    )
    (tmp_path / "shared-npmrc").write_text(shared)
    npmrc.write_text("registry=https://b.example")
    mirror = npm_mirror()
    assert (mirror.url, mirror.proxy) == ("https://b.example", "http://proxy.example:3128")
    monkeypatch.setenv("npm_config_registry", "https://npm.near.example/")
    assert (npm_mirror().url, npm_mirror().proxy) == ("https://npm.near.example", None)
