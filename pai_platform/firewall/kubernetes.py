"""Following Kubernetes' objects."""

import json
import logging
import ssl
import time
from collections.abc import Callable, Mapping
from http.client import HTTPException, HTTPResponse
from pathlib import Path
from threading import Thread
from typing import Generic, TypeVar
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import HTTPSHandler, ProxyHandler, Request, build_opener

from pai_platform.firewall.members import Manifest

logger = logging.getLogger(__name__)

View = TypeVar("View")

WATCH_SECONDS = 60
UNREACHABLE = (OSError, HTTPException, json.JSONDecodeError)


class Kubernetes:
    def __init__(self, url: str, account: Path) -> None:
        self._url, self._token = url, account / "token"
        tls = ssl.create_default_context(cafile=account / "ca.crt")
        self._opener = build_opener(ProxyHandler({}), HTTPSHandler(context=tls))

    def get(self, path: str, query: Mapping[str, object], seconds: float = 10) -> HTTPResponse:
        # kubelet replaces the token every hour.
        headers = {"Authorization": f"Bearer {self._token.read_text()}"}
        request = Request(f"{self._url}{path}?{urlencode(query)}", headers=headers)
        response: HTTPResponse = self._opener.open(request, timeout=seconds)
        return response

    def is_deleted(self, path: str) -> bool:
        """Only on Kubernetes' own word: silence is not a yes."""
        try:
            with self.get(path, {}, seconds=5) as response:
                return "deletionTimestamp" in json.load(response)["metadata"]
        except UNREACHABLE as error:
            return isinstance(error, HTTPError) and error.code == 404


class Watch(Thread, Generic[View]):
    """Keeps a view of each object of one kind. While Kubernetes is down, the last ones stand."""

    def __init__(
        self,
        kubernetes: Kubernetes,
        kind: str,
        read: Callable[[Manifest], View | None],
        on_change: Callable[[], None],
        fields: str = "",
        labels: str = "",
    ) -> None:
        super().__init__(name=kind, daemon=True)
        self._kubernetes, self._path = kubernetes, f"/api/v1/{kind}"
        self._read, self._on_change = read, on_change
        self._selector = {"fieldSelector": fields, "labelSelector": labels}
        self._views: dict[str, View] = {}
        self.is_listed = False

    def views(self) -> list[View]:
        return list(self._views.values())

    def run(self) -> None:
        version = None
        while True:
            try:
                version = self._follow(version or self._list())
            except UNREACHABLE as error:
                logger.warning("Cannot follow the %s, so the rules stay: %s", self.name, error)
                version = None
                time.sleep(1)

    def _list(self) -> str:
        views, more = {}, ""
        while True:
            query = {"limit": 200, "continue": more, **self._selector}
            with self._kubernetes.get(self._path, query) as response:
                page = json.load(response)
            for item in page["items"]:
                if view := self._read(item):
                    views[item["metadata"]["uid"]] = view
            if not (more := page["metadata"].get("continue")):
                break
        self._views, self.is_listed = views, True
        self._on_change()
        return str(page["metadata"]["resourceVersion"])

    def _follow(self, version: str) -> str | None:
        """The version to go on from, or None if it is too old and a new list is needed."""
        query = {
            "watch": 1,
            "allowWatchBookmarks": 1,
            "timeoutSeconds": WATCH_SECONDS,
            "resourceVersion": version,
            **self._selector,
        }
        with self._kubernetes.get(self._path, query, seconds=WATCH_SECONDS + 5) as lines:
            for event in map(json.loads, lines):
                if event["type"] == "ERROR":
                    return None
                version = event["object"]["metadata"]["resourceVersion"]
                if event["type"] != "BOOKMARK":
                    self._note(event["object"], is_gone=event["type"] == "DELETED")
        return version

    def _note(self, item: Manifest, *, is_gone: bool) -> None:
        uid, view = item["metadata"]["uid"], None if is_gone else self._read(item)
        if view == self._views.get(uid):
            return
        if view:
            self._views[uid] = view
        else:
            del self._views[uid]
        self._on_change()
