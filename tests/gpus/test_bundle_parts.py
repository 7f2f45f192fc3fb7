"""NVIDIA's toolkit from a local repository, and AMD's plugin from a local registry."""

import subprocess
from contextlib import closing

import pytest

from pai_management.bundle.gpu_parts import ROCM_PLUGIN, ROCM_PLUGIN_IMAGE, gpu_parts
from tests.support.bundles import new_workshop
from tests.support.file_server import serving
from tests.support.registry import running_registry
from tests.support.stand_in_gpus import publish_toolkit

NVIDIA = frozenset({"nvidia"})


@pytest.fixture
def repository(tmp_path):
    publish_toolkit(tmp_path / "web", versions=("1.9.0-1", "1.20.0-1", "1.20.0~rc.1-1"))
    with serving(tmp_path / "web") as server:
        yield server


def build(cache, vendors=NVIDIA, **settings):
    with closing(new_workshop(cache, **settings)) as workshop:
        return gpu_parts(workshop, vendors), workshop.lock.bundle


def locked_version(lock):
    [choice] = lock.parts.values()
    return choice.packages[0].version


def test_the_newest_toolkit_is_taken_and_then_stays_locked(tmp_path, repository):
    parts, lock = build(tmp_path / "cache", nvidia_mirror=repository.url)
    hook, toolkit = parts.files
    assert hook.destination == "/opt/paictl/nvidia/nvidia-cdi-hook"
    assert b"CLI version" in subprocess.check_output(["sh", toolkit.blob.path, "--version"])
    assert locked_version(lock) == "1.20.0-1"
    assert repository.url not in lock.model_dump_json()

    repository.put("stable/deb/amd64/Packages", b"")
    again, _ = build(tmp_path / "elsewhere", locked=lock, nvidia_mirror=repository.url)
    assert again.files[1].blob.digest == toolkit.blob.digest


def test_a_bundle_for_machines_with_no_cards_asks_nobody(tmp_path, repository):
    parts, lock = build(tmp_path / "cache", frozenset(), nvidia_mirror=repository.url)
    assert (parts.files, parts.images, lock.parts, repository.requests) == ([], {}, {}, [])


@pytest.mark.parametrize(
    ("path", "content", "words"),
    [
        ("nvidia-container-toolkit-base_1.20.0-1.deb", b"other", "not the file that was expected"),
        ("Packages", b"<html>Sign in</html>", "no sound entry"),
        ("Packages", b"Package: nvidia-container-toolkit-base\nVersion: 1\n", "no sound entry"),
    ],
)
def test_a_bad_mirror_leaves_the_toolkit_out_and_says_so(
    tmp_path, repository, path, content, words
):
    repository.put(f"stable/deb/amd64/{path}", content)
    parts, _ = build(tmp_path / "cache", nvidia_mirror=repository.url)
    [omission] = parts.omissions
    assert not parts.files
    assert "goes without NVIDIA's container toolkit" in omission.cause
    assert words in omission.cause
    assert "nvidia-mirror" in omission.fix


def test_amds_plugin_keeps_its_name_whichever_mirror_it_came_from(tmp_path):
    with running_registry(tmp_path / "registry") as registry:
        digests = registry.push(*ROCM_PLUGIN_IMAGE.removeprefix("docker.io/").split(":"))
        parts, _ = build(tmp_path / "cache", frozenset({"amd"}), registry_mirror=registry.url)
    image = parts.images[ROCM_PLUGIN]
    assert (image.reference, image.manifest.digest) == (ROCM_PLUGIN_IMAGE, digests["amd64"])
