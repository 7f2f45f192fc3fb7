"""The REST server's process."""

import socket

import uvicorn

from pai_formats.problems import PaiError, Problem
from pai_platform import accounts
from pai_platform.api.app import create_app
from pai_platform.settings import Settings
from pai_platform.store import Database


def main(settings: Settings) -> None:
    _require_secrets(settings)
    database = Database(settings.database_url.get_secret_value())
    config = uvicorn.Config(
        create_app(settings, database),
        ssl_certfile=settings.tls.certificate_file if settings.tls else None,
        ssl_keyfile=settings.tls.key_file if settings.tls else None,
        # The front door does both of these, with more care.
        access_log=False,
        proxy_headers=False,
        log_config=None,
        # Longer than a proxy keeps an idle connection, so that it never picks a closed one.
        timeout_keep_alive=75,
        # Followers of logs would otherwise hold up a restart for as long as their jobs run.
        timeout_graceful_shutdown=2,
    )
    _load_certificate(config)
    database.wait_until_reachable()
    database.migrate()
    accounts.seeding.seed(database, settings)
    uvicorn.Server(config).run([_listen(settings)])


def _require_secrets(settings: Settings) -> None:
    fix = "Run `paictl service refresh`, which writes the settings."
    needed = ("database_url", "token_secret", "admin_password")
    if missing := [name for name in needed if not getattr(settings, name)]:
        raise PaiError(*(Problem(f"The settings have no {name}.", fix) for name in missing))


def _load_certificate(config: uvicorn.Config) -> None:
    try:
        config.load()
    except OSError as error:
        cause = f"The TLS certificate and key cannot be used: {error}."
        raise PaiError(Problem(cause, "Give a PEM certificate and its unencrypted key.")) from None


def _listen(settings: Settings) -> socket.socket:
    try:
        listener = socket.create_server((settings.listen_address, settings.api_port), backlog=2048)
    except OSError as error:
        cause = f"Cannot listen on port {settings.api_port}: {error.strerror}."
        fix = "Stop what holds the port, or set another `server-port` for rest-server."
        raise PaiError(Problem(cause, fix)) from None
    # asyncio does this only for sockets of its own making. Without it, replies lag by 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
