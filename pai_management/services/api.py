"""Kubernetes' API as plain dictionaries.

The library's typed classes and its dynamic client are left aside: the first are slow to import,
and the second asks about every API group before its first request.
"""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any
from urllib.parse import quote, urlencode

import urllib3

from pai_formats.problems import PaiError, Problem
from pai_management.services.manifests import NAMESPACE, Manifest

TIMEOUT = urllib3.Timeout(connect=5, read=30)
PATIENT = urllib3.Timeout(connect=5, read=None)


@dataclass(frozen=True, order=True)
class Kind:
    api_version: str
    name: str

    @classmethod
    def of(cls, manifest: Manifest) -> "Kind":
        return cls(manifest["apiVersion"], manifest["kind"])


CONFIG_MAP = Kind("v1", "ConfigMap")
DAEMON_SET = Kind("apps/v1", "DaemonSet")
EVENT = Kind("v1", "Event")
NODE = Kind("v1", "Node")
POD = Kind("v1", "Pod")
SECRET = Kind("v1", "Secret")


class ApiError(PaiError):
    def __init__(self, status: int, message: str) -> None:
        fix = "Check the cluster with `paictl cluster status -p DIR`, and try again."
        super().__init__(Problem(f"Kubernetes answered {status}: {message}", fix))
        self.status = status
        self.message = message


class Api:
    def __init__(self, pool: urllib3.PoolManager, server: str) -> None:
        self._pool = pool
        self._server = server
        self._resources: dict[Kind, Mapping[str, Any]] = {}

    def get(self, kind: Kind, name: str, namespace: str = NAMESPACE) -> Manifest | None:
        try:
            return self._call("GET", self._path(kind, namespace, name))
        except ApiError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise
            return None

    def find(
        self, kind: Kind, *, labels: str = "", fields: str = "", namespace: str | None = None
    ) -> list[Manifest]:
        """With no namespace, in all of them. A kind that the cluster lacks has no objects."""
        query = {"labelSelector": labels, "fieldSelector": fields}
        try:
            items = self._call("GET", self._path(kind, namespace), query)["items"]
        except ApiError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise
            return []
        return [{**item, "apiVersion": kind.api_version, "kind": kind.name} for item in items]

    def reload(self, manifest: Manifest) -> Manifest | None:
        return self.get(Kind.of(manifest), manifest["metadata"]["name"], namespace_of(manifest))

    def apply(self, manifest: Manifest, manager: str = "paictl") -> Manifest:
        """What the manager applied to the object before, and now leaves out, is removed."""
        query = {"fieldManager": manager, "force": "true", "fieldValidation": "Strict"}
        return self._call("PATCH", self._path_of(manifest), query, manifest)

    def create(self, manifest: Manifest) -> Manifest:
        """Fails if there is one of its name."""
        return self._call(
            "POST", self._path(Kind.of(manifest), namespace_of(manifest)), body=manifest
        )

    def rehearse(self, manifest: Manifest) -> Manifest:
        """The object as `apply` would leave it. Nothing is changed."""
        query = {"fieldManager": "paictl", "force": "true", "fieldValidation": "Strict"}
        return self._call("PATCH", self._path_of(manifest), query | {"dryRun": "All"}, manifest)

    def label(self, kind: Kind, name: str, labels: Mapping[str, str | None]) -> None:
        """Of an object with no namespace, whose other labels stay. None takes one away."""
        self.patch(kind, name, {"metadata": {"labels": labels}})

    def patch(self, kind: Kind, name: str, change: Manifest) -> None:
        """Merges the change into an object with no namespace."""
        self._call("PATCH", self._path(kind, None, name), body=change)

    def request_token(self, account: Manifest, audience: str, seconds: int) -> Manifest:
        wanted = {"spec": {"audiences": [audience], "expirationSeconds": seconds}}
        issued: Manifest = self._call("POST", f"{self._path_of(account)}/token", body=wanted)
        return dict(issued["status"])

    def delete(self, seen: Manifest) -> None:
        """This very object, and never a newer one of the same name."""
        options = {
            "propagationPolicy": "Background",
            "preconditions": {"uid": seen["metadata"]["uid"]},
        }
        try:
            self._call("DELETE", self._path_of(seen), body=options)
        except ApiError as error:
            if error.status not in (HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT):
                raise

    def await_change(self, seen: Manifest, seconds: int) -> None:
        """Returns as soon as the object is not as it was seen, or when the time is up."""
        query = {
            "watch": "true",
            "fieldSelector": f"metadata.name={seen['metadata']['name']}",
            "resourceVersion": seen["metadata"]["resourceVersion"],
            "timeoutSeconds": str(seconds),
        }
        next(self._lines(self._path(Kind.of(seen), namespace_of(seen)), query, TIMEOUT), None)

    def log(self, pod: Manifest, container: str, tail: int, follow: bool = False) -> Iterator[str]:
        query = {"container": container, "tailLines": str(tail), "follow": str(follow).lower()}
        return self._lines(f"{self._path_of(pod)}/log", query, PATIENT if follow else TIMEOUT)

    def _path_of(self, manifest: Manifest) -> str:
        return self._path(Kind.of(manifest), namespace_of(manifest), manifest["metadata"]["name"])

    def _path(self, kind: Kind, namespace: str | None, name: str = "") -> str:
        root = f"/{'apis' if '/' in kind.api_version else 'api'}/{quote(kind.api_version)}"
        if kind not in self._resources:
            for listed in self._call("GET", root)["resources"]:
                if "/" not in listed["name"]:
                    self._resources[Kind(kind.api_version, listed["kind"])] = listed
        if not (resource := self._resources.get(kind)):
            raise ApiError(HTTPStatus.NOT_FOUND, f"{kind.api_version} has no kind {kind.name}")
        scope = ["namespaces", namespace] if namespace and resource["namespaced"] else []
        parts = [*scope, resource["name"], name]
        return "/".join([root, *(quote(part, safe="") for part in parts if part)])

    def _call(
        self,
        method: str,
        path: str,
        query: Mapping[str, str] | None = None,
        body: Manifest | None = None,
    ) -> Manifest:
        try:
            answer: Manifest = self._request(method, path, query or {}, TIMEOUT, body).json()
        except urllib3.exceptions.HTTPError as error:
            raise _lost(error) from None
        return answer

    def _lines(
        self, path: str, query: Mapping[str, str], timeout: urllib3.Timeout
    ) -> Iterator[str]:
        try:
            with self._request("GET", path, query, timeout) as response:
                unfinished = b""
                for chunk in response.stream():
                    *lines, unfinished = (unfinished + chunk).split(b"\n")
                    yield from (line.decode(errors="replace") for line in lines)
                if unfinished:
                    yield unfinished.decode(errors="replace")
        except urllib3.exceptions.HTTPError as error:
            raise _lost(error) from None

    def _request(
        self,
        method: str,
        path: str,
        query: Mapping[str, str],
        timeout: urllib3.Timeout,
        body: Manifest | None = None,
    ) -> urllib3.BaseHTTPResponse:
        patch_type = "apply-patch+yaml" if "fieldManager" in query else "merge-patch+json"
        media_type = f"application/{patch_type if method == 'PATCH' else 'json'}"
        response = self._pool.request(
            method,
            f"{self._server}{path}?{urlencode(query)}",
            body=None if body is None else json.dumps(body).encode(),
            headers={"Content-Type": media_type},
            timeout=timeout,
            # Every request that paictl makes is safe to repeat.
            retries=urllib3.Retry(3, allowed_methods=None, backoff_factor=0.2),
            preload_content=False,
        )
        if response.status >= HTTPStatus.BAD_REQUEST:
            raise ApiError(response.status, _message(response.data))
        return response


def namespace_of(manifest: Manifest) -> str:
    return str(manifest["metadata"].get("namespace", NAMESPACE))


def _message(body: bytes) -> str:
    try:
        return str(json.loads(body)["message"])
    except (KeyError, TypeError, ValueError):
        return body.decode(errors="replace").strip()


def _lost(error: Exception) -> PaiError:
    fix = "Check the master with `paictl cluster status -p DIR`, and run this again."
    return PaiError(Problem("Kubernetes stopped answering.", fix, detail=str(error)))
