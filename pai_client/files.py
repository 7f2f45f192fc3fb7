"""The user's home, the data sets and HDFS.

A path is as a job sees it, relative to the home, or one of `hdfs:///PATH` and `hdfs://~/PATH`.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Literal

from pai_client.transfers import Progress
from pai_client.transport import UNHURRIED, Transport


@dataclass(frozen=True)
class FileEntry:
    name: str
    path: str
    kind: Literal["file", "folder", "link", "other"]
    size: int
    modified_at: datetime
    executable: bool


class Files:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    def stat(self, path: str) -> FileEntry:
        return _entry(self._transport.json("GET", "/files/status", params={"path": path}))

    def ls(self, path: str = "") -> list[FileEntry]:
        """What a folder holds, by name. Anything else lists itself."""
        found = self._transport.json("GET", "/files", params={"path": path}, timeout=UNHURRIED)
        return [_entry(each) for each in found]

    def read(self, path: str, *, offset: int = 0) -> Iterator[bytes]:
        query = {"path": path, "offset": offset}
        with self._transport.open("GET", "/files/content", params=query) as response:
            yield from response.iter_bytes()

    def write(self, path: str, content: bytes) -> None:
        """A file of up to 8 MiB, in one request."""
        self._transport.json("PUT", "/files/content", params={"path": path}, content=content)

    def put(self, local: Path, path: str, *, progress: Progress | None = None) -> None:
        """Makes `path` a copy of a file or a folder. A second call sends what is lacking."""
        from pai_client.uploading import Upload

        Upload(self, self._transport, progress).run(local, path)

    def get(self, path: str, local: Path, *, progress: Progress | None = None) -> None:
        """Makes `local` a copy of a file or a folder, and resumes as `put` does."""
        from pai_client.downloading import Download

        Download(self, self._transport, progress).run(path, local)

    def remove(self, path: str, *, recursive: bool = False) -> None:
        query = {"path": path, "recursive": recursive}
        self._transport.json("DELETE", "/files", params=query, timeout=UNHURRIED)

    def drop_uploads(self) -> int:
        """Forgets all your unfinished uploads, and returns the bytes that this frees."""
        return int(
            self._transport.json("DELETE", "/files/uploads", timeout=UNHURRIED)["freedBytes"]
        )


def _entry(found: dict[str, Any]) -> FileEntry:
    modified_at = datetime.fromtimestamp(found["modifiedTime"] / 1000, UTC)
    return FileEntry(
        found["name"], found["path"], found["kind"], found["size"], modified_at, found["executable"]
    )
