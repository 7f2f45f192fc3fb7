import hashlib
import shutil
import tarfile
from pathlib import Path

import pytest

from pai_management.bundle import BundleRequest, build_bundle, bundle_file
from pai_management.bundle.store import sha256_of
from pai_management.config import BundleSettings
from pai_management.progress import Progress
from tests.support.bundles import Recorder, problems_of


@pytest.fixture(scope="module")
def made(bundle, tmp_path_factory):
    path = tmp_path_factory.mktemp("carried") / "paictl.bundle"
    yield path, build_bundle(BundleRequest("amd64"), Progress(), output=path)
    path.unlink()


@pytest.fixture
def file(made, no_registries):
    return made[0]


def refusal(file, folder, request=None):
    request = request or BundleRequest("amd64", folder=folder)
    [problem] = problems_of(build_bundle, request, Progress(), file=file)
    assert problem.where == str(file)
    assert not (folder / "bundle-lock.json").exists()
    return problem


def programs(bundle):
    return [(file.destination, file.blob.digest) for file in bundle.files]


def test_it_crosses_an_air_gap_and_is_then_no_longer_needed(made, file, use_new_cache, tmp_path):
    use_new_cache(warm=False)
    request = BundleRequest("amd64", folder=tmp_path)
    bundle = build_bundle(request, Progress(), file=file)
    assert programs(bundle) == programs(made[1])
    assert [i.reference for i in bundle.images.values()] == [
        i.reference for i in made[1].images.values()
    ]
    assert all(sha256_of(blob.path) == blob.sha256 for blob in bundle.blobs)
    for later in (None, file):
        progress = Recorder()
        assert build_bundle(request, progress, file=later) == bundle
        assert progress.steps == []


@pytest.mark.parametrize("length", [600, 1_000_000, 50_000_000])
def test_a_truncated_file_is_refused_even_with_a_full_cache(file, use_new_cache, tmp_path, length):
    use_new_cache(warm=True)
    with file.open("rb") as whole:
        (tmp_path / "cut").write_bytes(whole.read(length))
    assert "cut short" in refusal(tmp_path / "cut", tmp_path).cause


@pytest.mark.parametrize("suffix", [".gz", ".json", ""])
def test_a_changed_byte_is_refused(file, use_new_cache, tmp_path, suffix):
    cache = use_new_cache(warm=True)
    with tarfile.open(file) as archive:
        member = next(m for m in archive if Path(m.name).suffix == suffix)
    blob = cache / "bundle/blobs" / member.name.removesuffix(suffix)
    blob.unlink(missing_ok=True)
    changed = shutil.copy(file, tmp_path / "changed")
    with changed.open("r+b") as stream:
        stream.seek(member.offset_data + member.size // 2)
        stream.write(b"rust")
    assert "damaged" in refusal(changed, tmp_path).cause
    assert not blob.exists()
    changed.unlink()


def test_other_files_are_refused(tmp_path):
    def tar_of(name, content):
        header = tarfile.TarInfo(name)
        header.size = len(content)
        return header.tobuf() + content

    hollow = tar_of(f"{hashlib.sha256(b'[]').hexdigest()}.paictl-bundle.json", b"[]")
    for content in (
        b"",
        b"machines: []\n" * 100,
        bytes(10240),
        tar_of("index.json", b"{}"),
        hollow,
    ):
        (tmp_path / "other").write_bytes(content)
        assert "not a paictl bundle" in refusal(tmp_path / "other", tmp_path).cause


def test_another_paictls_bundle_is_refused(file, tmp_path, monkeypatch):
    monkeypatch.setattr(bundle_file, "version", lambda name: "99.0")
    assert "this is paictl 99.0" in refusal(file, tmp_path).cause


@pytest.mark.parametrize(
    ("request_", "cause"),
    [
        (BundleRequest("arm64"), "architecture is amd64, but the cluster's is arm64"),
        (BundleRequest("amd64", BundleSettings("upstream")), "source is packages"),
        (BundleRequest("amd64", BundleSettings("packages", "1.33")), "version is 1.34.3"),
    ],
)
def test_a_bundle_for_another_cluster_is_refused(file, tmp_path, request_, cause):
    assert cause in refusal(file, tmp_path, request_).cause


def test_what_the_file_lacks_is_named_and_not_downloaded(file, use_new_cache, tmp_path):
    use_new_cache(warm=True)
    (tmp_path / "services/own").mkdir(parents=True)
    (tmp_path / "services/own/own.image.yaml").write_text("debian-packages: [cowsay]")
    assert "lacks own layer" in refusal(file, tmp_path).cause
