import pytest

from pai_platform import accounts
from pai_platform.accounts.users import Changes
from pai_platform.settings import Settings, Storage
from pai_platform.storage import files_of
from tests.support.postgres import database, database_url  # noqa: F401


@pytest.fixture
def mount(tmp_path):
    (tmp_path / "mount/pai").mkdir(parents=True)
    return tmp_path / "mount"


@pytest.fixture
def settings(database, mount):  # noqa: F811
    """With the users ada and bob."""
    settings = Settings(admin_password="the admin's", storage=Storage(mount=mount))
    accounts.seeding.seed(database, settings)
    for name in ("ada", "bob"):
        accounts.users.create(database, settings, name, Changes())
    return settings


@pytest.fixture
def ada(database, settings):  # noqa: F811
    return files_of(database, settings, "ada")


@pytest.fixture
def bob(database, settings):  # noqa: F811
    return files_of(database, settings, "bob")
