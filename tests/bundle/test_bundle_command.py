import tarfile

import pytest
from click.testing import CliRunner

from pai_management.bundle import obtain_bundle
from pai_management.bundle.lock_file import read_lock_file
from pai_management.cli.main import paictl
from pai_management.config import load_configuration
from pai_management.progress import Progress
from tests.support.config_files import generate

QUICK_START = "machines: [192.0.2.1, 192.0.2.2]\nssh-username: admin\nssh-password: unused"


@pytest.fixture(scope="module")
def cached_hadoop():
    """These machines have the memory for it, so their configuration turns it on."""
    assert build("--with", "hadoop").exit_code == 0


@pytest.fixture(autouse=True)
def offline(cached_hadoop, use_new_cache, no_registries):
    use_new_cache(warm=True)


def configuration(tmp_path, changes=()):
    generate(tmp_path, QUICK_START, changes)
    return next(tmp_path.rglob("cluster-configuration.yaml")).parent


def build(*arguments):
    return CliRunner().invoke(paictl, ["bundle", "build", *map(str, arguments)])


def test_it_writes_the_lock_and_a_file_that_the_other_commands_take(tmp_path):
    folder, file = configuration(tmp_path), tmp_path / "carried.bundle"
    result = build("-p", folder, "-o", file)
    assert result.exit_code == 0
    assert "Kubernetes 1.34.3" in result.output
    assert read_lock_file(folder).keys() == {"packages/amd64"}
    assert tarfile.is_tarfile(file)
    assert (
        "platform"
        in obtain_bundle(load_configuration(folder), "amd64", Progress(), file=file).images
    )
    file.unlink()


def test_an_update_that_fails_keeps_the_lock_and_says_why_once(tmp_path):
    folder = configuration(tmp_path)
    build("-p", folder)
    before = read_lock_file(folder)
    problems = build("-p", folder, "--update").exception.problems
    assert len(problems) == 1
    assert "Cannot download" in problems[0].cause
    assert read_lock_file(folder) == before


def test_mistaken_options_are_refused_before_any_work(tmp_path):
    folder = configuration(tmp_path, [{"architecture": "arm64"}])
    assert "--arch" in build("-p", folder, "-o", tmp_path / "file").output
    assert "no folder" in build("-o", tmp_path / "absent/file").output
    assert read_lock_file(folder) == {}
