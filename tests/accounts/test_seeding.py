from concurrent.futures import ThreadPoolExecutor

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from pai_platform.accounts import seeding, tokens, users
from pai_platform.errors import IncorrectPasswordError, NoUserError, UnauthorizedUserError
from pai_platform.settings import Settings
from pai_platform.store import Base, Database, job_tables  # noqa: F401
from pai_platform.store.account_tables import UserRow
from tests.support.postgres import shared_postgres


def start(database, password, **changes):
    settings = Settings(admin_password=password, token_secret="secret", **changes)
    seeding.seed(database, settings)
    return settings


def works(database, password, name="admin"):
    try:
        return bool(users.check_password(database, Settings(), name, password))
    except (IncorrectPasswordError, NoUserError):
        return False


def test_a_changed_configured_password_applies_and_ends_logins(database):
    settings = start(database, "first")
    token = tokens.issue_login(database, settings, "admin", 600)
    start(database, "first")
    assert tokens.authenticate(database, settings, token).user.is_admin

    start(database, "second")
    assert (works(database, "first"), works(database, "second")) == (False, True)
    with pytest.raises(UnauthorizedUserError):
        tokens.authenticate(database, settings, token)


def test_a_password_set_through_the_api_lasts_until_the_configured_one_changes(database):
    settings = start(database, "first")
    users.update(database, settings, "admin", users.Changes(password="own choice"))
    start(database, "first")
    assert (works(database, "first"), works(database, "own choice")) == (False, True)
    start(database, "second")
    assert (works(database, "own choice"), works(database, "second")) == (False, True)


def test_passwords_are_stored_as_argon2id(database):
    start(database, "first")
    with database.transaction() as session:
        row = session.get(UserRow, "admin")
    assert row.password_hash.startswith("$argon2id$")
    assert row.configured_password_hash.startswith("$argon2id$")


def test_the_self_test_gets_an_ordinary_account_only_if_it_has_a_password(database):
    assert [user.name for user in users.get_all(database, start(database, "first"))] == ["admin"]
    settings = start(database, "first", self_test_password="derived")
    assert works(database, "derived", "end-to-end-test")
    assert not users.get(database, settings, "end-to-end-test").is_admin


def test_members_of_a_virtual_cluster_outlast_its_absence_from_the_settings(database):
    both = {"virtual_clusters": {"default": {}, "vision": {}}}
    changes = users.Changes(virtual_clusters=["vision"])
    users.create(database, start(database, "first", **both), "member", changes)
    assert users.get(database, start(database, "first"), "member").virtual_clusters == ("default",)
    assert (
        "vision" in users.get(database, start(database, "first", **both), "member").virtual_clusters
    )


def test_servers_that_start_together_make_one_admin(database):
    with ThreadPoolExecutor(4) as pool:
        settings, *_ = pool.map(lambda _: start(database, "first"), range(4))
    assert [user.groups for user in users.get_all(database, settings)] == [
        ("admingroup", "default")
    ]


def test_the_migrations_make_exactly_the_tables_that_the_code_expects():
    with shared_postgres().fresh_database("template0") as url:
        database = Database(url)
        database.migrate()
        database.migrate()
        with database.engine.connect() as connection:
            assert compare_metadata(MigrationContext.configure(connection), Base.metadata) == []
        database.close()
