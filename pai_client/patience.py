"""Waiting: for a job to move on, and for a server that went away to come back."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Protocol, TypeVar

from pai_client.transport import UnavailableError
from pai_formats.problems import PaiError, Problem

logger = logging.getLogger("pai_client")

LONGEST_OUTAGE_SECONDS = 900
_FIRST_PAUSE_SECONDS = 0.1
_LONGEST_PAUSE_SECONDS = 3.0


class _Status(Protocol):
    @property
    def has_ended(self) -> bool: ...


Status = TypeVar("Status", bound=_Status)


class Patience:
    def __init__(self) -> None:
        self._pause = _FIRST_PAUSE_SECONDS
        self._away_since: float | None = None

    def pause(self) -> None:
        """A little longer each time."""
        time.sleep(self._pause)
        self._pause = min(self._pause * 1.2, _LONGEST_PAUSE_SECONDS)

    def saw_progress(self) -> None:
        self._pause = _FIRST_PAUSE_SECONDS
        self._away_since = None

    @contextmanager
    def through_outage(self) -> Iterator[None]:
        """Swallows the server's absence, until it has lasted too long."""
        try:
            yield
        except UnavailableError as error:
            if self._away_since is None:
                self._away_since = time.monotonic()
                logger.warning("%s Trying again.", error)
            if time.monotonic() - self._away_since > LONGEST_OUTAGE_SECONDS:
                raise
        else:
            self._away_since = None


def until_ended(
    look: Callable[[], Status], timeout: float | None, overdue: Callable[[Status], Problem]
) -> Iterator[Status]:
    """Yields the status, and again at each change. The first look rides out no outage."""
    started, patience = time.monotonic(), Patience()
    status = look()
    yield status
    while not status.has_ended:
        if timeout is not None and time.monotonic() - started >= timeout:
            raise PaiError(overdue(status))
        patience.pause()
        earlier = status
        with patience.through_outage():
            status = look()
        if repr(status) != repr(earlier):  # NaN equals nothing.
            yield status
