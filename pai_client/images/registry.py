"""A client of the cluster's registry. An image stays there for as long as a tag names it."""

import hashlib
import json
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import httpx

from pai_client.images.archives import MANIFEST_TYPE
from pai_formats.images import REGISTRY, ImageName
from pai_formats.problems import PaiError, Problem

# The registry takes its time over the end of a large layer.
TIMEOUT = httpx.Timeout(600, connect=5)

_MANIFEST_TYPES = (
    MANIFEST_TYPE,
    "application/vnd.oci.image.index.v1+json",
    "application/vnd.docker.distribution.manifest.v2+json",
    "application/vnd.docker.distribution.manifest.list.v2+json",
)
_TOKEN_REUSE_SECONDS = 600
_ASK_AN_ADMIN = "An admin can see why with `paictl service status -p DIR`."


class Content(Protocol):
    @property
    def digest(self) -> str: ...
    @property
    def size(self) -> int: ...
    @property
    def path(self) -> Path: ...


@dataclass(frozen=True)
class StoredImage:
    name: str
    digest: str
    size: int | None
    """In bytes, as stored. None for one that has several platforms."""


@dataclass(frozen=True)
class _Manifest:
    content: bytes

    @property
    def digest(self) -> str:
        return f"sha256:{hashlib.sha256(self.content).hexdigest()}"

    @property
    def fields(self) -> dict[str, Any]:
        return dict(json.loads(self.content))


class Registry:
    def __init__(self, http: httpx.Client, token_for: Callable[[str], str]) -> None:
        """`token_for` takes a scope, such as `repository:ada/tool:pull,push`."""
        self._http = http
        self._token_for = token_for
        self._tokens: dict[str, tuple[str, float]] = {}

    def push(
        self,
        name: ImageName,
        manifest: Content,
        parts: Sequence[Content],
        advance: Callable[[int], None],
    ) -> None:
        """Sends only the parts that are not there, so a second try goes on from the first."""
        for part in parts:
            if self._call("HEAD", name.path, f"blobs/{part.digest}").is_success:
                advance(part.size)
            else:
                self._upload(name.path, part, advance)
        self._retag(name, _Manifest(manifest.path.read_bytes()))

    def has(self, name: ImageName) -> bool:
        return self._manifest(name.path, name.tag) is not None

    def remove(self, name: ImageName) -> bool:
        """False if it was not there."""
        manifest = self._manifest(name.path, name.tag)
        if manifest is None:
            return False
        # Only manifests can be deleted, with all their tags. So this tag first gets its own.
        own = _Manifest(manifest.content + b"\n")
        self._retag(name, own)
        self._call("DELETE", name.path, f"manifests/{own.digest}")
        return True

    def images(self) -> list[StoredImage]:
        found = []
        for path in self._paths():
            for tag, manifest in self._tagged(path).items():
                layers = manifest.fields.get("layers")
                size = None if layers is None else sum(layer["size"] for layer in layers)
                found.append(StoredImage(f"{REGISTRY}/{path}:{tag}", manifest.digest, size))
        return found

    def _upload(self, path: str, part: Content, advance: Callable[[int], None]) -> None:
        def chunks() -> Iterator[bytes]:
            with part.path.open("rb") as file:
                while chunk := file.read(1 << 20):
                    yield chunk
                    advance(len(chunk))

        place = httpx.URL(self._call("POST", path, "blobs/uploads/").headers["Location"])
        self._call(
            "PUT",
            path,
            f"blobs/uploads/{place.path.rpartition('/')[2]}",
            {"Content-Length": str(part.size), "Content-Type": "application/octet-stream"},
            params=place.params.set("digest", part.digest),
            content=chunks(),
        )

    def _retag(self, name: ImageName, manifest: _Manifest) -> None:
        earlier = self._manifest(name.path, name.tag)
        kind = {"Content-Type": manifest.fields.get("mediaType", MANIFEST_TYPE)}
        self._call("PUT", name.path, f"manifests/{name.tag}", kind, content=manifest.content)
        if earlier and earlier not in self._tagged(name.path).values():
            self._call("DELETE", name.path, f"manifests/{earlier.digest}")

    def _manifest(self, path: str, tag: str) -> _Manifest | None:
        answer = self._call("GET", path, f"manifests/{tag}", {"Accept": ", ".join(_MANIFEST_TYPES)})
        return _Manifest(answer.content) if answer.is_success else None

    def _tagged(self, path: str) -> dict[str, _Manifest]:
        tags = self._call("GET", path, "tags/list").json().get("tags") or ()
        return {tag: found for tag in sorted(tags) if (found := self._manifest(path, tag))}

    def _paths(self) -> list[str]:
        paths: list[str] = []
        query: dict[str, str] = {}
        while True:
            page = self._send("GET", "_catalog", "registry:catalog:*", {}, params=query)
            paths += page.json()["repositories"]
            if "next" not in page.links:
                return paths
            query = {"last": paths[-1]}

    def _call(
        self, method: str, path: str, rest: str, headers: dict[str, str] | None = None, **more: Any
    ) -> httpx.Response:
        scope = f"repository:{path}:pull,push,delete"
        return self._send(method, f"{path}/{rest}", scope, headers or {}, **more)

    def _send(
        self, method: str, path: str, scope: str, headers: dict[str, str], **more: Any
    ) -> httpx.Response:
        """Only a read may find nothing."""
        headers = {**headers, "Authorization": f"Bearer {self._token(scope)}"}
        try:
            response = self._http.request(method, f"/v2/{path}", headers=headers, **more)
        except httpx.TransportError as error:
            fix = f"Run the command again: what has arrived is kept. {_ASK_AN_ADMIN}"
            detail = str(error) or type(error).__name__
            raise PaiError(Problem("The registry does not answer.", fix, "", detail)) from None
        is_registry = "Docker-Distribution-Api-Version" in response.headers
        is_absent = method in ("GET", "HEAD") and response.status_code == httpx.codes.NOT_FOUND
        if is_registry and (response.is_success or is_absent):
            return response
        if not is_registry:
            raise PaiError(Problem("The cluster's registry is not running.", _ASK_AN_ADMIN))
        if response.status_code == httpx.codes.UNAUTHORIZED:
            fix = "You may change only the images in your own folder. `pai image list` names it."
            raise PaiError(Problem("The registry does not allow this.", fix))
        fix = (
            "An admin should check the master's free space, and `paictl service logs -n registry`."
        )
        cause = f"The registry answers {response.status_code} {response.reason_phrase}."
        raise PaiError(Problem(cause, fix, detail=response.text[:1000]))

    def _token(self, scope: str) -> str:
        if scope not in self._tokens or time.time() > self._tokens[scope][1]:
            self._tokens[scope] = self._token_for(scope), time.time() + _TOKEN_REUSE_SECONDS
        return self._tokens[scope][0]
