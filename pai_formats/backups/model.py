"""What an archive holds, and what it says of itself. docs/backup.md describes the format."""

import hashlib
import re
import tarfile
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from pydantic import AwareDatetime, BaseModel

FORMAT = 1
FIRST_MEMBER = "backup.json"
LAST_MEMBER = "contents.json"

# The archive's top folders. Those of the services are named as they are under `data-path`.
CLUSTER_PARTS = {
    "configuration": "the configuration folder, with its secrets",
    "etcd": "Kubernetes' objects",
    "kubernetes": "Kubernetes' certificates and keys",
    "machine": "the cluster's ranges, and each machine's subnet",
}
DATA_PARTS = {
    "postgresql": "users, jobs and experiments",
    "rest-server": "logs, uploaded code and checkpoints",
    "hadoop-name-node": "HDFS's index of files",
    "storage": "the shared storage's index of files",
    "alert-manager": "silenced alerts",
}
PARTS = CLUSTER_PARTS | DATA_PARTS

_NAME = re.compile(r"(?P<cluster>.+)-\d{8}T\d{6}Z\.tar\.zst(\.age)?")


class Header(BaseModel):
    format: int = FORMAT
    created_at: AwareDatetime
    cluster_id: str
    paictl_version: str
    left_out: list[str]


class Part(BaseModel):
    files: int
    size: int
    sha256: str


class Contents(BaseModel):
    header_sha256: str
    parts: dict[str, Part]


@dataclass(frozen=True)
class Member:
    """A file or a folder. Its content can be read once, and only until the next is asked for."""

    info: tarfile.TarInfo
    content: Iterator[bytes]

    @property
    def part(self) -> str:
        return self.info.name.partition("/")[0]


class Tally:
    """Sums members up part by part, so that memory does not grow with their number."""

    def __init__(self) -> None:
        self._parts: dict[str, _Sum] = {}

    def counting(self, member: Member) -> Member:
        info, total = member.info, self._parts.setdefault(member.part, _Sum())
        kind = "d" if info.isdir() else "f"
        line = f"{kind} {info.mode:o} {info.uid} {info.gid} {info.size} {info.name}\0"
        total.digest.update(line.encode(errors="surrogateescape"))
        total.files += info.isfile()
        total.size += info.size

        def content() -> Iterator[bytes]:
            for chunk in member.content:
                total.digest.update(chunk)
                yield chunk

        return Member(info, content())

    def contents(self, header: bytes) -> Contents:
        parts = {
            name: Part(files=total.files, size=total.size, sha256=total.digest.hexdigest())
            for name, total in self._parts.items()
        }
        return Contents(header_sha256=hashlib.sha256(header).hexdigest(), parts=parts)


class _Sum:
    def __init__(self) -> None:
        self.files = self.size = 0
        self.digest = hashlib.sha256()


def archive_name(cluster_id: str, created_at: datetime, *, is_encrypted: bool) -> str:
    """One cluster's names sort by age. `created_at` is in UTC."""
    return f"{cluster_id}-{created_at:%Y%m%dT%H%M%SZ}.tar.zst{'.age' if is_encrypted else ''}"


def cluster_of(file_name: str) -> str | None:
    """None unless the file is named as `archive_name` names them."""
    found = _NAME.fullmatch(file_name)
    return found["cluster"] if found else None
