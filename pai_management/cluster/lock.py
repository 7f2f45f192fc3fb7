"""Keeps two runs that change a cluster apart, whichever computers they start from."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime

from pai_management.config.model import Configuration
from pai_management.remote import Fleet

_LOCK = "/run/paictl.lock"


@contextmanager
def cluster_lock(config: Configuration, fleet: Fleet, command: str) -> Iterator[None]:
    since = datetime.now().astimezone().strftime("%H:%M %Z")
    holder = f"{command} on {socket.gethostname()} (process {os.getpid()}, since {since})"
    with fleet[config.master.login].hold_lock(_LOCK, holder):
        yield
