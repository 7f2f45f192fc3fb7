"""Copying a task's output from kubelet to the artifact store, as it is written and only once."""

import io
import logging
import re
import time
from collections.abc import Callable, Iterable, Iterator
from threading import Event, Lock, Thread

from pai_platform.jobs.controller.kubernetes import Kubernetes
from pai_platform.kube.api import KubernetesError
from pai_platform.store.artifacts import ArtifactStore

logger = logging.getLogger(__name__)

PATIENCE_SECONDS = 30
TAIL_LINES, TAIL_BYTES = 200, 2**16
LIMIT_NOTICE = (
    b"\n[The log has reached its size limit. Its last lines follow when the task ends.]\n"
)

_STAMP = re.compile(rb"(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)[.\d]*(Z|[-+]\d\d:\d\d) ")
_LONGEST_STAMP = 36


class StoredLog:
    """A log that can be taken up again, by another process if need be, with no gap or repeat.

    kubelet can start a stream only at a whole second. So beside the log lies a bookmark: the
    latest second that it holds lines of, and the offset of that second's first line.
    """

    def __init__(self, artifacts: ArtifactStore, key: str, limit: int) -> None:
        self._artifacts, self._key, self._limit = artifacts, key, limit
        self._lock, self._is_closed = Lock(), False
        self.size = artifacts.size(key) or 0
        second, _, offset = artifacts.read(f"{key}.bookmark", 0, 100).decode().partition(" ")
        self.second, self._offset = second, int(offset or 0)

    @property
    def is_full(self) -> bool:
        return self.size > self._limit

    def extend(self, stream: Iterable[bytes]) -> None:
        """From a time-stamped stream that starts at `second`."""
        known = self.size - self._offset
        for second, text in _by_second(stream):
            if second > self.second:
                known = 0
                self._bookmark(second)
            text, known = text[known:], max(known - len(text), 0)
            room = self._limit - self.size
            self._append(text if len(text) <= room else text[:room] + LIMIT_NOTICE)
            if self.is_full or self._is_closed:
                return

    def add_tail(self, stream: Iterable[bytes]) -> None:
        if self.size > self._limit + len(LIMIT_NOTICE):
            return  # It was added before a restart.
        tail = b""
        for block in stream:
            tail = (tail + block)[-TAIL_BYTES:]
        self._append(tail)

    def close(self) -> None:
        """Nothing is written after this returns, whatever a stream still brings."""
        with self._lock:
            self._is_closed = True

    def _bookmark(self, second: str) -> None:
        with self._lock:
            if not self._is_closed:
                mark = io.BytesIO(f"{second} {self.size}".encode())
                self._artifacts.put(f"{self._key}.bookmark", mark)
                self.second, self._offset = second, self.size

    def _append(self, text: bytes) -> None:
        with self._lock:
            if text and not self._is_closed:
                self._artifacts.append(self._key, text)
                self.size += len(text)


class LogShipper:
    def __init__(
        self, kubernetes: Kubernetes, pod: str, log: StoredLog, on_done: Callable[[], None]
    ) -> None:
        self.is_done = False
        self.trouble = ""
        """Why the log may lack its end."""
        self._kubernetes, self._pod, self._log, self._on_done = kubernetes, pod, log, on_done
        self._task_has_ended, self._abandoned = Event(), Event()
        Thread(target=self._run, name=f"log-{pod}", daemon=True).start()

    def finish(self) -> None:
        """The task has ended: take the rest."""
        self._task_has_ended.set()

    def abandon(self) -> None:
        self._log.close()
        self._abandoned.set()
        self._task_has_ended.set()

    def _run(self) -> None:
        try:
            while not self._task_has_ended.is_set():
                if not self._log.is_full:
                    self._try(self._copy)
                self._task_has_ended.wait(2)
            # A stream also ends when kubelet restarts, so only one begun now is sure to be whole.
            deadline = time.monotonic() + PATIENCE_SECONDS
            while not self._abandoned.is_set() and (trouble := self._try(self._copy_the_rest)):
                if time.monotonic() > deadline:
                    self.trouble = trouble
                    return
                time.sleep(1)
        finally:
            self.is_done = True
            self._on_done()

    def _copy(self) -> None:
        since = {"sinceTime": self._log.second} if self._log.second else {}
        self._log.extend(self._kubernetes.pod_log(self._pod, follow=1, timestamps=1, **since))

    def _copy_the_rest(self) -> None:
        if not self._log.is_full:
            self._copy()
        if self._log.is_full:
            self._log.add_tail(self._kubernetes.pod_log(self._pod, tailLines=TAIL_LINES))

    def _try(self, copy: Callable[[], None]) -> str:
        try:
            copy()
        except KubernetesError as error:
            # These two say that the pod or its container is gone, and so is the rest of its log.
            return "" if error.status in (400, 404) else str(error)
        except OSError as error:
            logger.warning("Cannot store the log of %s: %s", self._pod, error)
            return f"The artifact store failed: {error.strerror}."
        return ""


def _by_second(stream: Iterable[bytes]) -> Iterator[tuple[str, bytes]]:
    """The text without its stamps, with no wait for the end of a line: progress bars have none."""
    pending, second, is_mid_line = b"", "", False
    for block in stream:
        data, position, pieces = pending + block, 0, list[bytes]()
        while position < len(data):
            end = data.find(b"\n", position) + 1 or len(data)
            stamp = None if is_mid_line else _STAMP.match(data, position)
            if not (is_mid_line or stamp):
                # Either a stamp is cut in two, or this is a remark of kubelet's own.
                if data[end - 1 : end] != b"\n" and end - position < _LONGEST_STAMP:
                    break
                position = end
                continue
            if stamp and (this_second := (stamp[1] + stamp[2]).decode()) > second:
                if pieces:
                    yield second, b"".join(pieces)
                second, pieces = this_second, []
            pieces.append(data[stamp.end() if stamp else position : end])
            position, is_mid_line = end, data[end - 1 : end] != b"\n"
        pending = data[position:]
        if pieces:
            yield second, b"".join(pieces)
