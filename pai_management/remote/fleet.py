"""The connections of one command, opened when first used and closed together."""

import resource
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress

from pai_management.config.model import Login
from pai_management.remote.connection import Connection
from pai_management.remote.dialer import Dialer
from pai_management.remote.routes import Routes

Fleet = Mapping[Login, Connection]

_OPEN_FILES = 16384


@contextmanager
def connect_all(logins: Iterable[Login]) -> Iterator[Fleet]:
    """Leaving the block ends every command that is still running, on the machines too."""
    _allow_many_sockets()
    routes, dialer = Routes(), Dialer()
    try:
        yield {login: Connection(routes.resolve(login), dialer) for login in logins}
    finally:
        dialer.close()


def _allow_many_sockets() -> None:
    """The usual soft limit, 1024 files, is too few for a large cluster."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(_OPEN_FILES, hard)
    if 0 <= soft < wanted:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
