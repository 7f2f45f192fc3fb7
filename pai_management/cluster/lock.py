"""Keeps two runs that change a cluster apart, whichever computers they start from."""

import os
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from datetime import datetime
from pathlib import Path

from pai_formats.problems import PaiError
from pai_management.config.model import Configuration, Machine
from pai_management.remote import Fleet, for_each

LOCK = "/run/paictl.lock"

_locked_folder: ContextVar[Path | None] = ContextVar("locked_folder", default=None)


@contextmanager
def cluster_lock(config: Configuration, fleet: Fleet, command: str) -> Iterator[None]:
    """Held on every master that answers. A command that holds it may call another that takes it."""
    if _locked_folder.get() == config.folder:
        yield
        return
    since = datetime.now().astimezone().strftime("%H:%M %Z")
    holder = f"{command} on {socket.gethostname()} (process {os.getpid()}, since {since})"
    with ExitStack() as held:
        # In one order for everybody, so that of two rivals one gets them all.
        for master in sorted(_reachable_masters(config, fleet), key=lambda each: each.address):
            held.enter_context(fleet[master.login].hold_lock(LOCK, holder))
        held.callback(_locked_folder.reset, _locked_folder.set(config.folder))
        yield


def _reachable_masters(config: Configuration, fleet: Fleet) -> list[Machine]:
    if len(config.masters) == 1:
        return [config.master]
    reached: list[Machine] = []

    def reach(master: Machine) -> None:
        fleet[master.login].run("true", doing="logging in")
        reached.append(master)

    try:
        for_each(config.masters, reach)
    except PaiError:
        if not reached:
            raise
    return reached
