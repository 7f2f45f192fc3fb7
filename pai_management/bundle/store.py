"""The cache: blobs named by their digest, and a record of which inputs gave which blobs.

Everything appears by rename and is never changed afterwards, so processes may share it.
"""

import fcntl
import gzip
import hashlib
import json
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from pai_management.bundle.model import Blob
from pai_management.local_files import write_atomically, writing_to

CHUNK_BYTES = 1 << 20

# Raise this when the same inputs should give other bytes than before.
_BUILDER_VERSION = 1


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.results_used: dict[str, Mapping[str, Blob]] = {}
        """What `remember` has returned, by key."""
        for name in ("blobs", "locks", "notes", "partial", "scratch"):
            (folder / name).mkdir(parents=True, exist_ok=True)

    def find(self, sha256: str, size: int | None = None) -> Blob | None:
        path = self.folder / "blobs" / sha256
        try:
            actual_size = path.stat().st_size
        except FileNotFoundError:
            return None
        return Blob(f"sha256:{sha256}", actual_size, path) if size in (None, actual_size) else None

    def add(self, content: bytes) -> Blob:
        return self.find(hashlib.sha256(content).hexdigest(), len(content)) or self.add_written(
            lambda file: file.write(content)
        )

    def add_stream(self, stream: IO[bytes]) -> Blob:
        return self.add_written(lambda file: shutil.copyfileobj(stream, file, CHUNK_BYTES))

    def add_written(self, write: Callable[[IO[bytes]], object]) -> Blob:
        with self.scratch() as scratch:
            with (scratch / "blob").open("wb") as file:
                write(file)
            return self.adopt(scratch / "blob")

    def adopt(self, path: Path, sha256: str | None = None) -> Blob:
        """Moves in a file from the store's own disk. Give its digest if it was just checked."""
        sha256 = sha256 or sha256_of(path)
        blob = Blob(f"sha256:{sha256}", path.stat().st_size, self.folder / "blobs" / sha256)
        path.replace(blob.path)
        return blob

    def remember(
        self, inputs: object, make: Callable[[], Mapping[str, Blob]]
    ) -> Mapping[str, Blob]:
        """The blobs that `make` gave for these inputs. It runs only if they are not all here."""
        key = key_of(inputs)
        with self.exclusive(key):
            result = self._recall(key)
            if result is None:
                result = make()
                self.record(key, result)
        self.results_used[key] = result
        return result

    def remembers(self, inputs: object) -> bool:
        return self._recall(key_of(inputs)) is not None

    def record(self, key: str, result: Mapping[str, Blob]) -> None:
        self.write_note(key, json.dumps({name: [b.sha256, b.size] for name, b in result.items()}))

    def read_note(self, key: str) -> str:
        try:
            return (self.folder / "notes" / key).read_text(errors="replace")
        except FileNotFoundError:
            return ""

    def write_note(self, key: str, text: str) -> None:
        write_atomically(self.folder / "notes" / key, text, 0o644)

    def partial_path(self, sha256: str) -> Path:
        """Where a download grows, and where the next attempt finds it."""
        return self.folder / "partial" / sha256

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(dir=self.folder / "scratch") as folder:
            yield Path(folder)

    @contextmanager
    def exclusive(self, name: str) -> Iterator[None]:
        """Keeps out other threads and processes that ask for the same name."""
        with (self.folder / "locks" / name).open("a") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            yield

    def _recall(self, key: str) -> Mapping[str, Blob] | None:
        try:
            listed = json.loads(self.read_note(key))
        except ValueError:
            return None
        found = {name: blob for name, entry in listed.items() if (blob := self.find(*entry))}
        return found if len(found) == len(listed) else None


def key_of(inputs: object) -> str:
    """`inputs` holds plain values, and dataclasses of them."""
    return hashlib.sha256(repr((_BUILDER_VERSION, inputs)).encode()).hexdigest()


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def gzipped_path(blob: Blob) -> Path:
    return blob.path.with_suffix(".gz")


def gzipped(blob: Blob) -> Path:
    """A compressed copy beside the blob, made once. gzip is what every machine can unpack."""
    path = gzipped_path(blob)
    with blob.path.open("rb") as source:
        fcntl.flock(source, fcntl.LOCK_EX)
        if not path.exists():
            staged = path.with_suffix(".staged")
            with (
                writing_to(path),
                staged.open("wb") as file,
                gzip.GzipFile("", "wb", 2, file, mtime=0) as packer,
            ):
                shutil.copyfileobj(source, packer, CHUNK_BYTES)
            staged.replace(path)
    return path
