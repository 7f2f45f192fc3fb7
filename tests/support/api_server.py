"""The real REST server on loopback: in a thread of the tests, or as a process of its own."""

import json
import os
import socket
import ssl
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, contextmanager
from functools import cache
from pathlib import Path

import httpx
import uvicorn
from fastapi import APIRouter, FastAPI

from pai_platform import accounts
from pai_platform.accounts.users import Changes
from pai_platform.api.app import create_app
from pai_platform.settings import Settings
from pai_platform.store import Database
from tests.support.postgres import free_port

ADMIN_PASSWORD = "the admin's pass&word"
PASSWORD = "a user's pass&word"
NO_RATE_LIMITS = {
    "failed_logins_per_minute": 0,
    "requests_per_minute": 0,
    "job_lists_per_minute": 0,
    "submissions_per_hour": 0,
}
_prepared: dict[str, APIRouter] = {}


def plain_settings(database_url: str, folder: Path, **changes: object) -> dict[str, object]:
    port = free_port()
    return {
        "database_url": database_url,
        "token_secret": "not a secret",
        "admin_password": ADMIN_PASSWORD,
        "listen_address": "127.0.0.1",
        "api_port": port,
        "api_url": f"http://127.0.0.1:{port}",
        "artifact_folder": str(folder / "artifacts"),
        "virtual_clusters": {"default": {"capacity": 1}, "vision": {"capacity": 3}},
        **changes,
    }


class Api:
    """Clients of a running server, each closed when the server is."""

    def __init__(self, settings: Settings, database: Database, cleanup: ExitStack) -> None:
        self.settings, self.database, self._cleanup = settings, database, cleanup
        self.url = settings.api_url
        self.anonymous = self.with_token(None)

    def with_token(self, token: str | None) -> httpx.Client:
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        client = httpx.Client(
            base_url=self.url, headers=headers, trust_env=False, timeout=60, verify=_tls_context()
        )
        return self._cleanup.enter_context(client)

    def as_user(self, name: str) -> httpx.Client:
        """A new login. The user is made, with `PASSWORD`, if there is none of that name."""
        if name not in {user.name for user in accounts.users.get_all(self.database, self.settings)}:
            accounts.users.create(self.database, self.settings, name, Changes(password=PASSWORD))
        return self.with_token(accounts.tokens.issue_login(self.database, self.settings, name, 900))

    def log_in(self, name: str, password: str, **options) -> httpx.Response:
        form = {"username": name, "password": password}
        return self.anonymous.post("/api/v2/authn/basic/login", data=form, **options)


@contextmanager
def serving(values: dict[str, object]):
    """In a thread, on a database that is already migrated."""
    settings = Settings.model_validate(values)
    with ExitStack() as cleanup:
        database = Database(settings.database_url.get_secret_value())
        cleanup.callback(database.close)
        accounts.seeding.seed(database, settings)
        listener = cleanup.enter_context(socket.create_server(("127.0.0.1", settings.api_port)))
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        config = uvicorn.Config(
            _app(settings, database),
            ssl_certfile=settings.tls and settings.tls.certificate_file,
            ssl_keyfile=settings.tls and settings.tls.key_file,
            log_config=None,
            access_log=False,
            proxy_headers=False,
            timeout_graceful_shutdown=1,
        )
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        cleanup.callback(thread.join)
        cleanup.callback(setattr, server, "should_exit", True)
        yield Api(settings, database, cleanup)


class ServerProcess:
    """`python -m pai_platform api` or `portal`, as the cluster runs it."""

    def __init__(self, values: dict[str, object], folder: Path, program: str = "api") -> None:
        self._port = values[f"{program}_port"]
        self._log = folder / f"server-{self._port}.log"
        settings = folder / f"settings-{self._port}.json"
        settings.write_text(json.dumps(values))
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "pai_platform", program],
                env={**os.environ, "PAI_SETTINGS": str(settings)},
                stdout=log,
                stderr=log,
            )

    def __enter__(self) -> "ServerProcess":
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.wait()

    @property
    def log(self) -> str:
        return self._log.read_text()

    def wait_for(self, text: str = "") -> None:
        """Until the log has the text or, with none given, until the server listens."""
        while not (text in self.log if text else self._is_listening()):
            assert self.process.poll() is None, self.log
            time.sleep(0.05)

    def peak_memory_mb(self) -> float:
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6

    def _is_listening(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self._port)) == 0


def _app(settings: Settings, database: Database) -> FastAPI:
    """FastAPI takes longer to prepare the routes than most tests take, so servers share them."""
    app = create_app(settings, database)
    if not settings.oidc:
        app.router = _prepared.setdefault("router", app.router)
    return app


@cache
def _tls_context() -> ssl.SSLContext:
    """Making one for each client would take most of the tests' time."""
    return ssl.create_default_context()
