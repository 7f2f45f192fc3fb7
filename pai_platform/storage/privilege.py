"""Tasks leave files of any owner and mode, so the server reaches them as root, and only them."""

import ctypes
import os
from collections.abc import Iterator
from contextlib import contextmanager

_libc = ctypes.CDLL(None)


def set_root_aside() -> None:
    """The pod starts as root, in the group of the user that it is from here on."""
    if os.getuid() == 0:
        os.seteuid(os.getgid())


@contextmanager
def as_root() -> Iterator[None]:
    """Affects this thread alone. In a process that did not start as root, it does nothing."""
    before = _libc.setfsuid(0)
    try:
        yield
    finally:
        _libc.setfsuid(before)
