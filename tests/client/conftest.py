import os
from contextlib import ExitStack

import pytest

from pai_client import Client
from tests.client.helpers import USER, Pai
from tests.support.api_server import NO_RATE_LIMITS, PASSWORD, plain_settings, serving
from tests.support.postgres import database_url  # noqa: F401


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    folder = tmp_path / "home"
    folder.mkdir()
    monkeypatch.setenv("HOME", str(folder))
    for name in [name for name in os.environ if name.startswith(("PAI_", "XDG_"))]:
        monkeypatch.delenv(name)
    return folder


@pytest.fixture
def shared_files(tmp_path):
    """The top folder of the homes and data sets."""
    (tmp_path / "mount/pai").mkdir(parents=True)
    return tmp_path / "mount/pai"


@pytest.fixture
def settings_values(database_url, tmp_path, shared_files):  # noqa: F811
    own = {"self_test_password": "its own password", "storage": {"mount": str(shared_files.parent)}}
    return plain_settings(database_url, tmp_path, rate_limits=NO_RATE_LIMITS, **own)


@pytest.fixture
def server():
    """Closing it stops the server in mid-test."""
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def api(settings_values, server):
    api = server.enter_context(serving(settings_values))
    api.as_user(USER)
    yield api
    server.close()


@pytest.fixture
def client(api):
    with Client(api.url) as client:
        client.login(USER, PASSWORD)
        yield client


@pytest.fixture
def pai(capfd, monkeypatch):
    return Pai(capfd, monkeypatch)


@pytest.fixture
def logged_in(api, pai):
    assert pai("login", "-m", api.url, "-u", USER, stdin=PASSWORD).code == 0
    return pai
