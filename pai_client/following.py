"""Following one task's output through retries of the job and restarts of the server."""

import codecs
import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import httpx

from pai_client.patience import Patience
from pai_client.records import JobStatus
from pai_client.transport import Transport, UnavailableError

logger = logging.getLogger("pai_client")


@dataclass
class Place:
    """A byte in the log of one run of a task."""

    role: str
    index: int
    attempt: int
    retry: int = 0
    offset: int = 0


def follow(
    transport: Transport, path: str, place: Place, status: JobStatus, look: Callable[[], JobStatus]
) -> Iterator[str]:
    """Yields each byte once, from `place` to the end of the job. `look` gives a newer status."""
    # A piece may end inside a character.
    decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
    patience = Patience()
    is_read = False
    while True:
        with patience.through_outage():
            # The status is older than the read, so a run that it calls over is read whole.
            # Until then one read is enough: many idle followers would use up the rate limit.
            later = _next_run(place, status)
            if later or status.has_ended or not is_read:
                for piece in _read_on(transport, path, place):
                    patience.saw_progress()
                    yield decoder.decode(piece)
            is_read = not later
            if later:
                logger.warning("Task %s-%d runs again.", place.role, place.index)
                place = later
                continue
            if status.has_ended:
                yield decoder.decode(b"", final=True)
                return
            status = look()
            if status.has_ended:
                continue
        patience.pause()


def _read_on(transport: Transport, path: str, place: Place) -> Iterator[bytes]:
    while True:
        try:
            with transport.open("GET", path, params={**vars(place), "follow": True}) as response:
                for piece in response.iter_bytes():
                    place.offset += len(piece)
                    yield piece
            return
        except UnavailableError as error:
            # A quiet task looks just like a dead connection. A new connection tells them apart.
            if not isinstance(error.__cause__, httpx.ReadTimeout):
                raise


def _next_run(place: Place, status: JobStatus) -> Place | None:
    if status.attempt > place.attempt:
        return Place(place.role, place.index, place.attempt + 1)
    task = next(t for t in status.tasks if (t.role, t.index) == (place.role, place.index))
    if task.retries > place.retry:
        return Place(place.role, place.index, place.attempt, place.retry + 1)
    return None
