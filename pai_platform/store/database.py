"""Connections to PostgreSQL that fail quickly when it is away, and recover when it is back."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum, unique
from pathlib import Path
from select import POLLIN, poll

import psycopg
from sqlalchemy import create_engine, event, exc, func, make_url, select
from sqlalchemy.orm import Session

from pai_formats.problems import PaiError, Problem

logger = logging.getLogger(__name__)

UNREACHABLE = (exc.OperationalError, exc.InterfaceError, exc.TimeoutError)
"""What is raised while the database is away or overloaded."""

MIGRATIONS = Path(__file__).parent / "migrations"

# Without these, a database whose machine has vanished holds a request for many minutes.
TIMEOUTS = {
    "connect_timeout": 3,
    "tcp_user_timeout": 4000,
    "keepalives_idle": 2,
    "keepalives_interval": 1,
    "keepalives_count": 3,
}


@unique
class AdvisoryLock(IntEnum):
    """Processes of different releases meet during an upgrade, so these numbers never change."""

    MIGRATION = 0x7061_6901
    SEEDING = 0x7061_6902
    LEADER = 0x7061_6903


class Database:
    def __init__(self, url: str) -> None:
        self.engine = create_engine(
            make_url(url).set(drivername="postgresql+psycopg"),
            connect_args=TIMEOUTS,
            pool_size=10,
            max_overflow=10,
            pool_timeout=5,
            # Parameters include password hashes and jobs' secrets, and errors are logged.
            hide_parameters=True,
        )
        event.listen(self.engine, "checkout", _refuse_if_dead)

    @contextmanager
    def transaction(self) -> Iterator[Session]:
        """Commits at the end, or rolls back on an exception. Rows stay readable afterwards."""
        with Session(self.engine, expire_on_commit=False) as session, session.begin():
            yield session

    def wait_until_reachable(self) -> None:
        last_reason = ""
        while True:
            try:
                self.engine.connect().close()
                return
            except exc.OperationalError as error:
                reason = str(error.orig).partition("\n")[0]
            if reason != last_reason:
                logger.warning("Waiting for the database: %s", reason)
            last_reason = reason
            time.sleep(0.25)

    def migrate(self) -> None:
        """Brings the tables up to date in one transaction. Any number of processes may try."""
        from alembic import command, config, migration, script

        alembic = config.Config()
        alembic.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
        known = script.ScriptDirectory.from_config(alembic)
        with self.engine.begin() as connection:
            connection.execute(select(func.pg_advisory_xact_lock(AdvisoryLock.MIGRATION.value)))
            current = migration.MigrationContext.configure(connection).get_current_revision()
            if current == known.get_current_head():
                return
            if current and current not in {each.revision for each in known.walk_revisions()}:
                cause = f"A newer paictl has migrated the database (to revision {current})."
                raise PaiError(Problem(cause, "Run `paictl cluster apply` with that paictl."))
            # Whoever leads now is of an older release, and must not act on the new tables.
            logger.info("Migrating the database, once no older scheduler runs.")
            connection.execute(select(func.pg_advisory_xact_lock(AdvisoryLock.LEADER.value)))
            alembic.attributes["connection"] = connection
            command.upgrade(alembic, "head")

    def close(self) -> None:
        self.engine.dispose()


def _refuse_if_dead(connection: psycopg.Connection, *_: object) -> None:
    """The pool then makes a new one. A ping would add a round trip to every transaction.

    An idle connection has nothing to read, unless the server has hung up or keepalives have failed.
    """
    if not connection.closed:
        waiting = poll()
        waiting.register(connection.fileno(), POLLIN)
        if not waiting.poll(0):
            return
    raise exc.DisconnectionError
