"""What a listing says of one file, in the shared files and in HDFS."""

import os
import stat
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import PurePosixPath
from typing import Literal

Kind = Literal["file", "folder", "link", "other"]
_KINDS: dict[int, Kind] = {stat.S_IFREG: "file", stat.S_IFDIR: "folder", stat.S_IFLNK: "link"}


@dataclass(frozen=True)
class Entry:
    name: str
    path: str
    kind: Kind
    size: int
    modified_at: datetime
    executable: bool

    @classmethod
    def of(cls, path: PurePosixPath, status: os.stat_result) -> "Entry":
        kind = _KINDS.get(stat.S_IFMT(status.st_mode), "other")
        # A task can make names that are not UTF-8, and times that no calendar has.
        shown = PurePosixPath(os.fsencode(path).decode(errors="replace"))
        modified_at = datetime.fromtimestamp(min(max(status.st_mtime, 0), 2**33), UTC)
        size = status.st_size * (kind == "file")
        executable = kind == "file" and bool(status.st_mode & stat.S_IXUSR)
        return cls(shown.name, str(shown), kind, size, modified_at, executable)
