"""A local copy of the cluster's objects of one kind, kept current by a watch."""

import logging
import time
from collections import deque
from collections.abc import Callable
from threading import Event, Thread
from typing import Generic, TypeVar

from pai_formats.health.objects import Manifest
from pai_platform.kube.api import KubernetesApi, KubernetesError

logger = logging.getLogger(__name__)

View = TypeVar("View")


class Mirror(Generic[View]):
    """A thread gathers the changes, but `views` moves only in `catch_up`, between decisions."""

    def __init__(
        self,
        kubernetes: KubernetesApi,
        kind: str,
        read: Callable[[Manifest], View],
        on_change: Callable[[], None],
    ) -> None:
        self.views: dict[str, View] = {}
        self.failure = ""
        """Why the copy is not being kept current."""
        self._kubernetes, self._kind, self._read = kubernetes, kind, read
        self._on_change = on_change
        self._changes: deque[dict[str, View | None]] = deque()
        self._uids: set[str] = set()
        self._listed, self._closed = Event(), Event()
        Thread(target=self._follow, name=kind, daemon=True).start()

    @property
    def is_listed(self) -> bool:
        return self._listed.is_set()

    def wait_until_listed(self) -> None:
        self._listed.wait()

    def catch_up(self) -> list[tuple[View | None, View | None]]:
        """Each object that has changed, before and after."""
        changed = []
        while self._changes:
            for uid, view in self._changes.popleft().items():
                before = self.views.pop(uid, None)
                if view is not None:
                    self.views[uid] = view
                if view != before:
                    changed.append((before, view))
        return changed

    def close(self) -> None:
        self._closed.set()

    def _follow(self) -> None:
        while not self._closed.is_set():
            try:
                version: str | None = self._list()
                while version and not self._closed.is_set():
                    version = self._watch(version)
            except KubernetesError as error:
                self.failure = str(error)
                logger.warning("Cannot follow the %s: %s", self._kind, error)
                time.sleep(1)
            except Exception as error:
                self.failure = repr(error)
                # If this thread ended, the controller would go on with a view that never changes.
                logger.exception("Cannot follow the %s.", self._kind)
                time.sleep(1)

    def _list(self) -> str:
        found: dict[str, View | None] = {}
        for page in self._kubernetes.list_everywhere(self._kind):
            found |= {item["metadata"]["uid"]: self._read(item) for item in page["items"]}
        self._publish(dict.fromkeys(self._uids) | found)
        self.failure = ""
        self._listed.set()
        return str(page["metadata"]["resourceVersion"])

    def _watch(self, version: str) -> str | None:
        """The version to go on from, or None if it is too old and a new list is needed."""
        for event in self._kubernetes.watch_everywhere(self._kind, version):
            if event["type"] == "ERROR" or self._closed.is_set():
                return None
            metadata = event["object"]["metadata"]
            version = metadata["resourceVersion"]
            if event["type"] != "BOOKMARK":
                view = None if event["type"] == "DELETED" else self._read(event["object"])
                self._publish({metadata["uid"]: view})
        return version

    def _publish(self, changes: dict[str, View | None]) -> None:
        for uid, view in changes.items():
            (self._uids.discard if view is None else self._uids.add)(uid)
        self._changes.append(changes)
        self._on_change()
