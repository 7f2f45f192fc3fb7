"""A real, throwaway PostgreSQL.

Import the `database_url` and `database` fixtures into a conftest.py. All tests share one server,
and each gets its own copy of a migrated template.
"""

import atexit
import itertools
import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import psycopg
import pytest

from pai_platform.store import Database

OPTIONS = "-c fsync=off -c full_page_writes=off -c unix_socket_directories='' -h 127.0.0.1"


class Postgres:
    def __init__(self) -> None:
        self.port = free_port()
        self._folder = Path(tempfile.mkdtemp(prefix="pai-postgres-"))
        self._numbers = itertools.count()
        # PostgreSQL refuses to run as root.
        self._user = "postgres" if os.geteuid() == 0 else None
        if self._user:
            shutil.chown(self._folder, self._user)
        self._run("initdb", "--no-sync", "--auth=trust", "--username=pai", "--encoding=UTF8")
        self.start()
        self._execute("CREATE DATABASE migrated")
        template = Database(self.url("migrated"))
        template.migrate()
        template.close()

    def url(self, name: str) -> str:
        return f"postgresql://pai@127.0.0.1:{self.port}/{name}"

    def start(self) -> None:
        log = str(self._folder / "log")
        self._run("pg_ctl", "start", "--wait", "--log", log, "-o", f"{OPTIONS} -p {self.port}")

    def stop(self) -> None:
        """As in a crash."""
        self._run("pg_ctl", "stop", "--wait", "--mode=immediate")

    @contextmanager
    def stopped(self):
        self.stop()
        try:
            yield
        finally:
            self.start()

    def remove(self) -> None:
        if (self._folder / "data" / "postmaster.pid").exists():
            self.stop()
        shutil.rmtree(self._folder)

    @contextmanager
    def fresh_database(self, template: str = "migrated"):
        """Gives its URL. The template `template0` has no tables."""
        name = f"test_{next(self._numbers)}"
        self._execute(f"CREATE DATABASE {name} TEMPLATE {template}")
        try:
            yield self.url(name)
        finally:
            self._execute(f"DROP DATABASE {name} WITH (FORCE)")

    def _execute(self, statement: str) -> None:
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(statement)

    def _run(self, program: str, *arguments: str) -> None:
        subprocess.run(
            [_find(program), *arguments],
            env={"PGDATA": str(self._folder / "data"), "LC_ALL": "C.UTF-8"},
            user=self._user,
            cwd=self._folder,
            stdout=subprocess.DEVNULL,
            check=True,
        )


@cache
def shared_postgres() -> Postgres:
    server = Postgres()
    atexit.register(server.remove)
    return server


@pytest.fixture
def database_url():
    with shared_postgres().fresh_database() as url:
        yield url


@pytest.fixture
def database(database_url):
    database = Database(database_url)
    yield database
    database.close()


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def _find(program: str) -> str:
    debian = sorted(Path("/usr/lib/postgresql").glob(f"*/bin/{program}"))
    found = str(debian[-1]) if debian else shutil.which(program)
    if not found:
        raise RuntimeError("These tests need PostgreSQL: apt-get install postgresql")
    return found
