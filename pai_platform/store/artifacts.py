"""Where logs, uploaded code and checkpoints are kept: files by key, outside the database."""

import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO, Protocol


@dataclass(frozen=True)
class Artifact:
    key: str
    size: int
    modified_at: datetime


class ArtifactStore(Protocol):
    """Keys are relative paths, such as `logs/JOB/0/0.0`."""

    @property
    def local(self) -> "FolderStore":
        """The part that lies on the master, where a log stays for as long as it may grow."""

    def put(self, key: str, content: BinaryIO) -> None:
        """Readers see the old content or all of the new."""

    def append(self, key: str, content: bytes) -> None: ...

    def read(self, key: str, offset: int, limit: int) -> bytes:
        """Empty if there is no such artifact, or nothing past `offset`."""

    def size(self, key: str) -> int | None: ...

    def under(self, prefix: str) -> Iterator[Artifact]: ...

    def delete(self, prefix: str) -> None:
        """Removes the artifact of that key, or all that lie under it."""


class FolderStore:
    def __init__(self, root: Path) -> None:
        self._root = root

    @property
    def local(self) -> "FolderStore":
        return self

    def open(self, key: str) -> BinaryIO:
        return self._path(key).open("rb")

    def free_bytes(self) -> int:
        return shutil.disk_usage(self._root).free

    def put(self, key: str, content: BinaryIO, *, durably: bool = False) -> None:
        path = self._writable(key)
        descriptor, partial = tempfile.mkstemp(dir=path.parent, prefix=".partial-")
        try:
            with os.fdopen(descriptor, "wb") as file:
                shutil.copyfileobj(content, file)
                if durably:
                    file.flush()
                    os.fsync(file.fileno())
            Path(partial).replace(path)
            if durably:
                _sync_folder(path.parent)
        finally:
            Path(partial).unlink(missing_ok=True)

    def append(self, key: str, content: bytes) -> None:
        with open(self._writable(key), "ab", opener=_open_private) as file:
            file.write(content)

    def read(self, key: str, offset: int, limit: int) -> bytes:
        if offset >= (self.size(key) or 0):
            return b""
        try:
            with self._path(key).open("rb") as file:
                file.seek(offset)
                return file.read(limit)
        except FileNotFoundError:
            return b""

    def size(self, key: str) -> int | None:
        try:
            return self._path(key).stat().st_size
        except FileNotFoundError:
            return None

    def under(self, prefix: str) -> Iterator[Artifact]:
        for path in self._path(prefix).rglob("*"):
            with suppress(FileNotFoundError):
                if stat.S_ISREG((status := path.stat()).st_mode):
                    modified_at = datetime.fromtimestamp(status.st_mtime, UTC)
                    yield Artifact(str(path.relative_to(self._root)), status.st_size, modified_at)

    def delete(self, prefix: str) -> None:
        path = self._path(prefix)
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)

    def _writable(self, key: str) -> Path:
        path = self._path(key)
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def _path(self, key: str) -> Path:
        parts = key.split("/")
        if any(part in ("", ".", "..") for part in parts):
            raise ValueError(f"{key!r} is not an artifact's key")
        return self._root.joinpath(*parts)


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _open_private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)
