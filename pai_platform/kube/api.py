"""Kubernetes' API, on plain JSON.

The official client builds a model of every object and takes seconds to import. At thousands of
pods, that would be most of a process's time and memory.
"""

import json
import ssl
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import httpx

from pai_formats.health.objects import Manifest

WATCH_SECONDS = 60


class KubernetesError(Exception):
    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status

    @property
    def is_refusal(self) -> bool:
        """It answered, and objects to the request itself."""
        return self.status in (400, 403, 404, 413, 422)


class KubernetesApi:
    """A path that begins with a slash is whole. Any other is under /api/v1."""

    def __init__(
        self, url: str, tls: ssl.SSLContext, headers: Callable[[], dict[str, str]]
    ) -> None:
        self._url, self._tls, self._headers = url, tls, headers
        self._http = httpx.Client(
            base_url=f"{url}/api/v1/",
            verify=tls,
            trust_env=False,
            timeout=httpx.Timeout(10, read=WATCH_SECONDS + 5),
            # Every running task has a connection for its log.
            limits=httpx.Limits(max_connections=None, max_keepalive_connections=20),
        )

    def list_everywhere(self, kind: str) -> Iterator[Manifest]:
        """Pages of a cluster-wide list, all of one version."""
        query = {"limit": "500"}
        while True:
            page = self.call("GET", kind, query)
            yield page
            if not (more := page["metadata"].get("continue")):
                return
            query["continue"] = more

    def watch_everywhere(self, kind: str, version: str) -> Iterator[Manifest]:
        query = {"watch": 1, "allowWatchBookmarks": 1, "timeoutSeconds": WATCH_SECONDS}
        with self.request("GET", kind, {**query, "resourceVersion": version}) as response:
            # Not iter_lines: it also splits at line separators that JSON leaves unescaped.
            pending = b""
            for block in response.iter_bytes():
                *lines, pending = (pending + block).split(b"\n")
                yield from map(json.loads, lines)

    def call(
        self,
        method: str,
        path: str,
        query: Mapping[str, Any] | None = None,
        body: Manifest | None = None,
        accept: str = "application/json",
    ) -> Manifest:
        with self.request(method, path, query, body, accept) as response:
            answer: Manifest = json.loads(response.read())
            return answer

    @contextmanager
    def request(
        self,
        method: str,
        path: str,
        query: Mapping[str, Any] | None = None,
        body: Manifest | None = None,
        accept: str = "*/*",
    ) -> Iterator[httpx.Response]:
        headers = {**self._headers(), "Accept": accept}
        if method == "PATCH":
            headers["Content-Type"] = "application/merge-patch+json"
        url = self._url + path if path.startswith("/") else path
        try:
            with self._http.stream(method, url, params=query, json=body, headers=headers) as reply:
                if reply.is_error:
                    raise KubernetesError(explanation(reply), reply.status_code)
                yield reply
        except httpx.HTTPError as error:
            raise KubernetesError(f"Kubernetes does not answer: {error}") from None


def explanation(response: httpx.Response) -> str:
    try:
        return str(json.loads(response.read())["message"])[:2000]
    except (ValueError, KeyError, TypeError):
        return f"Kubernetes answered {response.status_code} {response.reason_phrase}."
