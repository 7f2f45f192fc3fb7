"""What uploads and downloads share: an order of work, progress, and riding out outages."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING

from pai_client.patience import Patience
from pai_client.transport import UNHURRIED, Transport

if TYPE_CHECKING:
    from pai_client.files import Files

PART_BYTES = 4 * 2**20
_SMALL_FILES_AT_ONCE = 4

Progress = Callable[[int, int], None]
"""Is told the bytes that have arrived, and those of all the files."""


@dataclass(frozen=True)
class Copy:
    local: Path
    remote: str
    size: int
    may_be_there: bool
    """The destination has a file of this size."""
    makes_a_program: bool = False


class Transfer(ABC):
    def __init__(self, files: "Files", transport: Transport, progress: Progress | None) -> None:
        self._files, self._transport, self._progress = files, transport, progress
        self._patience, self._lock = Patience(), Lock()
        self._pending: dict[Copy, int] = {}
        """How many bytes of each have arrived."""
        self._done = self._total = 0

    @abstractmethod
    def _copy(self, copy: Copy) -> None:
        """Goes on from wherever an earlier try ended."""

    def _copy_all(self, copies: Iterable[Copy]) -> None:
        self._pending = dict.fromkeys(copies, 0)
        self._total = sum(copy.size for copy in self._pending)
        while self._pending:
            with self._patience.through_outage():
                self._copy_pending()
            if self._pending:
                self._patience.pause()

    def _copy_pending(self) -> None:
        """Large files stay on this thread, where Ctrl-C ends them at once."""
        small = [copy for copy in self._pending if copy.size <= PART_BYTES]
        threads = ThreadPoolExecutor(_SMALL_FILES_AT_ONCE)
        try:
            list(threads.map(self._complete, small))
        finally:
            threads.shutdown(cancel_futures=True)
        for copy in list(self._pending):
            self._complete(copy)

    def _complete(self, copy: Copy) -> None:
        if not (copy.may_be_there and self._has_same_content(copy)):
            self._copy(copy)
        self._report(copy, copy.size)
        del self._pending[copy]

    def _has_same_content(self, copy: Copy) -> bool:
        with copy.local.open("rb") as file:
            here = hashlib.file_digest(file, "sha256").hexdigest()
        query = {"path": copy.remote}
        there = self._transport.json("GET", "/files/digest", params=query, timeout=UNHURRIED)
        return bool(here == there["sha256"])

    def _report(self, copy: Copy, arrived: int) -> None:
        with self._lock:
            if arrived > self._pending[copy]:
                self._patience.saw_progress()
            self._done += arrived - self._pending[copy]
            self._pending[copy] = arrived
            if self._progress:
                self._progress(self._done, self._total)
