import pytest

from tests.jobs.scripted_cluster import Platform
from tests.support.postgres import database, database_url  # noqa: F401


@pytest.fixture
def platform_with(database, tmp_path, monkeypatch):  # noqa: F811
    """Takes `Settings`' keywords. There are two machines of four GPUs."""
    made = []

    def make(**settings):
        made.append(Platform(database, tmp_path, monkeypatch, **settings))
        return made[-1]

    yield make
    for platform in made:
        platform.kill_controller()


@pytest.fixture
def platform(platform_with):
    return platform_with()
