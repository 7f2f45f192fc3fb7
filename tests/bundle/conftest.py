import shutil

import pytest

from pai_management.bundle import download
from tests.support.bundles import real_bundle
from tests.support.file_server import serving
from tests.support.sshd import free_port


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr(download, "_PAUSES", (0, 0, 0))


@pytest.fixture(scope="session")
def bundle():
    return real_bundle()


@pytest.fixture
def web(tmp_path):
    with serving(tmp_path / "web") as server:
        yield server


@pytest.fixture
def use_new_cache(bundle, tmp_path_factory, monkeypatch):
    """Switches to a cache of the test's own. A warm one starts with all that the real one has."""
    real = bundle.files[0].blob.path.parents[1]

    def switch(warm):
        cache = tmp_path_factory.mktemp("cache")
        monkeypatch.setenv("PAICTL_CACHE", str(cache))
        if warm:
            shutil.copytree(real / "notes", cache / "bundle/notes")
            (cache / "bundle/blobs").mkdir()
            for blob in (real / "blobs").iterdir():
                (cache / "bundle/blobs" / blob.name).symlink_to(blob)
        return cache

    return switch


@pytest.fixture
def no_registries(bundle, monkeypatch):
    """Every package registry is now a closed port."""
    closed = f"http://127.0.0.1:{free_port()}"
    for name in ("PAICTL_DEBIAN_MIRROR", "PAICTL_DEBIAN_SECURITY_MIRROR", "PIP_INDEX_URL"):
        monkeypatch.setenv(name, closed)
    monkeypatch.setenv("npm_config_registry", closed)
    monkeypatch.setenv("CONDA_CHANNELS", f"{closed}/conda-forge")
    monkeypatch.setenv("PIP_RETRIES", "0")
