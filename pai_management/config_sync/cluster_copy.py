"""The Secret that holds the folder. etcd keeps it on every master, and a backup includes it."""

import base64
import getpass
import json
import socket
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from http import HTTPStatus

from pydantic import BaseModel, ValidationError

from pai_formats.problems import PaiError, Problem
from pai_management.config_sync.files import SharedFile, is_safe_name
from pai_management.services.api import SECRET, Api, ApiError

MAX_PACKED_BYTES = 1_000_000
"""Kubernetes keeps no Secret over 1 MiB."""

# No service has rights to this namespace's Secrets.
_NAMESPACE = "kube-system"
_NAME = "paictl-configuration"
_KEY = "folder.json.zlib"
_FORMAT = 1
_MAX_UNPACKED_BYTES = 200_000_000


class _Contents(BaseModel):
    format: int
    cluster_id: str
    revision: int
    pushed_by: str
    pushed_at: datetime
    files: dict[str, SharedFile]


@dataclass(frozen=True)
class Copy:
    cluster_id: str
    revision: int
    pushed_by: str
    pushed_at: datetime
    files: Mapping[str, SharedFile] = field(repr=False)
    resource_version: str

    def __str__(self) -> str:
        when = f"{self.pushed_at.astimezone():%Y-%m-%d %H:%M %Z}"
        return f"revision {self.revision}, which {self.pushed_by} pushed on {when}"


def read_copy(api: Api) -> Copy | None:
    if not (secret := api.get(SECRET, _NAME, _NAMESPACE)):
        return None
    packed = base64.b64decode(secret.get("data", {}).get(_KEY, ""))
    return unpack(packed, secret["metadata"]["resourceVersion"])


def unpack(packed: bytes, resource_version: str) -> Copy:
    try:
        stored = json.loads(zlib.decompressobj().decompress(packed, _MAX_UNPACKED_BYTES))
        if stored["format"] > _FORMAT:
            cause = "A newer paictl pushed this cluster's configuration."
            raise PaiError(Problem(cause, "Upgrade this paictl."))
        contents = _Contents.model_validate(stored)
    except (ValidationError, ValueError, LookupError, TypeError, zlib.error):
        raise _damaged() from None
    if not all(map(is_safe_name, contents.files)):
        raise _damaged()
    return Copy(
        contents.cluster_id,
        contents.revision,
        contents.pushed_by,
        contents.pushed_at,
        contents.files,
        resource_version,
    )


def require_copy(api: Api) -> Copy:
    if copy := read_copy(api):
        return copy
    fix = "Have the admin who has the folder run `paictl config push`."
    raise PaiError(Problem("No configuration has been pushed to this cluster.", fix))


def pack(cluster_id: str, files: Mapping[str, SharedFile], replacing: Copy | None) -> bytes:
    contents = _Contents(
        format=_FORMAT,
        cluster_id=cluster_id,
        revision=replacing.revision + 1 if replacing else 1,
        pushed_by=f"{_own_name()}@{socket.gethostname()}",
        pushed_at=datetime.now(UTC),
        files=dict(files),
    )
    packed = zlib.compress(contents.model_dump_json().encode())
    if len(packed) > MAX_PACKED_BYTES:
        largest = max(files, key=lambda name: len(files[name].text))
        cause = f"Compressed, the files take {len(packed):,} bytes, and the limit is 1,000,000."
        raise PaiError(Problem(cause, f"Move large files out of the folder, such as {largest}."))
    return packed


def write_copy(api: Api, packed: bytes, replacing: Copy | None) -> None:
    """Fails if the cluster's copy is no longer the one that it replaces."""
    metadata = {"name": _NAME, "namespace": _NAMESPACE}
    data = {_KEY: base64.b64encode(packed).decode()}
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data}
    try:
        if replacing:
            metadata["resourceVersion"] = replacing.resource_version
            api.apply(secret)
        else:
            api.create(secret)
    except ApiError as error:
        if error.status != HTTPStatus.CONFLICT:
            raise
        cause = "Another admin pushed at the same moment."
        raise PaiError(Problem(cause, "Run `paictl config pull`, and push again.")) from None


def _own_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container may run as an id that has no name.
        return "somebody"


def _damaged() -> PaiError:
    fix = f"Run `kubectl -n {_NAMESPACE} delete secret {_NAME}`, and push a good folder."
    return PaiError(Problem("The cluster's copy of the configuration is damaged.", fix))
