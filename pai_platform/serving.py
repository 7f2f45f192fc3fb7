"""Serving an application over HTTP, or TLS when the settings have a certificate."""

import gc
import socket

import uvicorn
from starlette.types import ASGIApp

from pai_formats.problems import PaiError, Problem
from pai_platform.settings import Settings


class WebServer:
    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._address = settings.listen_address
        self._config = uvicorn.Config(
            app,
            ssl_certfile=settings.tls.certificate_file if settings.tls else None,
            ssl_keyfile=settings.tls.key_file if settings.tls else None,
            # Addresses may hold tokens, and only the application knows which proxies to believe.
            access_log=False,
            proxy_headers=False,
            log_config=None,
            # Longer than a proxy keeps an idle connection, so that it never picks a closed one.
            timeout_keep_alive=75,
            # Followers of logs would otherwise hold up a restart for as long as their jobs run.
            timeout_graceful_shutdown=2,
            # A pong may queue behind a stream that is slow on purpose. TCP notices a dead peer.
            ws_ping_timeout=None,
            ws_per_message_deflate=False,
            ws_max_size=2**20,
        )
        try:
            self._config.load()
        except OSError as error:
            cause = f"The TLS certificate and key cannot be used: {error}."
            fix = "Give a PEM certificate and its unencrypted key."
            raise PaiError(Problem(cause, fix)) from None

    def run(self, port: int, service: str) -> None:
        try:
            listener = socket.create_server((self._address, port), backlog=2048)
        except OSError as error:
            cause = f"Cannot listen on port {port}: {error.strerror}."
            fix = f"Stop what holds the port, or set another `server-port` for {service}."
            raise PaiError(Problem(cause, fix)) from None
        # asyncio does this only for sockets of its own making. Without it, replies lag by 40 ms.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        # What was imported stays. Without this, each full collection walks it, in mid-request.
        gc.freeze()
        uvicorn.Server(self._config).run([listener])
