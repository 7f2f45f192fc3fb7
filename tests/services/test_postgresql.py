"""The postgresql service's start script, with a real PostgreSQL."""

import os
import shutil
import signal
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psycopg
import pytest

from pai_management.services.catalog import BUILT_IN
from tests.support.services import SECRETS
from tests.support.sshd import free_port, wait_until

PROGRAMS = max(Path("/usr/lib/postgresql").glob("*/bin"), default="")
USER = "postgres" if os.geteuid() == 0 else None


@pytest.fixture
def home():
    with tempfile.TemporaryDirectory() as name:
        shutil.copytree(BUILT_IN / "postgresql", name, dirs_exist_ok=True)
        if USER:
            shutil.chown(name, USER)
        yield Path(name)


@contextmanager
def running(home, password):
    (home / "password").write_text(password)
    port = free_port()
    environment = {
        "PATH": f"{PROGRAMS}:{os.environ['PATH']}",
        "PGDATA": str(home / "data"),
        "PASSWORD_FILE": str(home / "password"),
    }
    options = [f"--port={port}", f"--hba_file={home}/pg_hba.conf", "--unix_socket_directories="]
    with (home / "log").open("w") as log:
        server = subprocess.Popen(
            ["sh", "start.sh", *options],
            cwd=home,
            env=environment,
            user=USER,
            stdout=log,
            stderr=log,
        )
    try:
        wait_until(lambda: server.poll() or "ready to accept" in (home / "log").read_text(), 120)
        assert server.poll() is None, (home / "log").read_text()
        yield lambda password, user="pai": psycopg.connect(
            host="127.0.0.1", port=port, dbname="pai", user=user, password=password
        )
    finally:
        server.send_signal(signal.SIGINT)
        server.wait()


def test_kept_data_opens_with_the_newest_password_only(home):
    interrupted = home / "data.new"
    subprocess.run(["mkdir", "-p", interrupted / "half"], user=USER, check=True)
    with running(home, "first") as connect, connect("first") as database:
        database.execute("CREATE TABLE kept AS SELECT 42 AS answer")
    assert not interrupted.exists()

    password = SECRETS.database_password
    with running(home, password) as connect:
        with connect(password) as database:
            assert database.execute("SELECT answer FROM kept").fetchall() == [(42,)]
            assert database.execute("SHOW is_superuser").fetchall() == [("off",)]
        with pytest.raises(psycopg.OperationalError, match="password authentication failed"):
            connect("first")
        with pytest.raises(psycopg.OperationalError, match=r"no pg_hba\.conf entry"):
            connect(password, user="postgres")
    assert "p@ss" not in (home / "log").read_text()
