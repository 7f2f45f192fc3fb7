"""The real portal on loopback, as a thread of the tests."""

import socket
import threading
from contextlib import contextmanager

import uvicorn

from pai_platform.portal.app import create_app
from pai_platform.settings import Settings
from tests.support.npm import platform_libraries

SECRETS = ("database_url", "token_secret", "admin_password")
_prepared = {}


def without_secrets(values):
    """The settings that the cluster gives the portal."""
    return {key: value for key, value in values.items() if key not in SECRETS}


@contextmanager
def serving_portal(values):
    libraries = {"browser_libraries": platform_libraries()}
    settings = Settings.model_validate(libraries | without_secrets(values))
    options = {"log_config": None, "proxy_headers": False, "timeout_graceful_shutdown": 1}
    server = uvicorn.Server(uvicorn.Config(_app(settings), **options))
    with socket.create_server(("127.0.0.1", settings.portal_port)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield
        finally:
            server.should_exit = True
            thread.join()


def _app(settings):
    """FastAPI takes longer to prepare the routes than most tests take, so portals share them."""
    app = create_app(settings)
    app.router = _prepared.setdefault("router", app.router)
    return app
