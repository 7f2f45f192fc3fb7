"""Processes of two releases meet while paictl is upgraded."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import func, inspect, select, text

from pai_formats.problems import PaiError
from pai_platform.store import database as module
from tests.support.admin import eventually
from tests.support.next_release import NEW_COLUMN, add_migration

WAITING = text("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND NOT granted")
LEADER = module.AdvisoryLock.LEADER.value


@pytest.fixture
def newer_release(tmp_path, monkeypatch):
    add_migration(shutil.copytree(module.MIGRATIONS, tmp_path / "migrations"))
    monkeypatch.setattr(module, "MIGRATIONS", tmp_path / "migrations")


def is_migrated(database):
    return NEW_COLUMN in {column["name"] for column in inspect(database.engine).get_columns("jobs")}


def test_a_migration_waits_for_the_older_scheduler_and_runs_once(database, newer_release):
    with ThreadPoolExecutor() as processes, database.engine.begin() as scheduler:
        scheduler.execute(select(func.pg_advisory_xact_lock(LEADER)))
        starts = [processes.submit(database.migrate) for _ in range(2)]
        eventually(lambda: scheduler.scalar(WAITING) == len(starts), 60)
        assert not is_migrated(database)
    assert [start.exception() for start in starts] == [None, None]
    assert is_migrated(database)


def test_a_restart_does_not_wait_for_the_scheduler(database):
    with ThreadPoolExecutor() as processes, database.engine.begin() as scheduler:
        scheduler.execute(select(func.pg_advisory_xact_lock(LEADER)))
        assert processes.submit(database.migrate).exception(timeout=60) is None


def test_an_older_release_does_not_start_on_newer_tables(database, newer_release, monkeypatch):
    database.migrate()
    monkeypatch.undo()
    with pytest.raises(PaiError, match="A newer paictl has migrated the database"):
        database.migrate()
