import secrets

import pytest

from pai_client import Client
from tests.client.conftest import home, pai  # noqa: F401
from tests.support.api_server import NO_RATE_LIMITS, PASSWORD, plain_settings, serving
from tests.support.hadoop import running_hdfs
from tests.support.postgres import database_url  # noqa: F401


@pytest.fixture(scope="session")
def hdfs(tmp_path_factory):
    with running_hdfs(tmp_path_factory.mktemp("hdfs")) as running:
        yield running


@pytest.fixture
def api(hdfs, database_url, tmp_path):  # noqa: F811
    (tmp_path / "mount/pai").mkdir(parents=True)
    own = {"hdfs": hdfs.settings.model_dump(), "storage": {"mount": str(tmp_path / "mount")}}
    own |= {"rate_limits": NO_RATE_LIMITS, "self_test_password": PASSWORD}
    with serving(plain_settings(database_url, tmp_path, **own)) as running:
        yield running


@pytest.fixture
def user(api):
    """A new one for each test, since HDFS outlives it."""
    api.as_user(name := f"user{secrets.token_hex(3)}")
    return name


@pytest.fixture
def client(api, user):
    with Client(api.url) as client:
        client.login(user, PASSWORD)
        yield client


@pytest.fixture
def fs(api, user, pai, tmp_path, monkeypatch):  # noqa: F811
    """`pai fs`, logged in, in a folder of its own."""
    assert pai("login", "-m", api.url, "-u", user, stdin=PASSWORD).code == 0
    (tmp_path / "laptop").mkdir()
    monkeypatch.chdir(tmp_path / "laptop")

    def run(*arguments, fails=False):
        ran = pai("fs", *arguments)
        assert bool(ran.code) == fails, ran.err
        ran.err = " ".join(ran.err.split())
        return ran

    return run
