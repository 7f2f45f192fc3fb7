"""Uploaded code: a .tar.gz, stored under its owner and its SHA-256."""

import gzip
import hashlib
import io
import tarfile
import zlib
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from itertools import pairwise
from pathlib import PurePosixPath
from typing import BinaryIO, NoReturn

from sqlalchemy import select, union
from sqlalchemy.orm import Session

from pai_formats.jobs.model import MAX_CODE_BYTES, MAX_CODE_FILES, MAX_UNPACKED_CODE_BYTES
from pai_platform.errors import InvalidParametersError, PayloadTooLargeError
from pai_platform.store.artifacts import ArtifactStore
from pai_platform.store.experiment_tables import ExperimentRow
from pai_platform.store.job_tables import JobRow

MAX_HEADER_BYTES = 2**16
UNUSED_CODE_LIFETIME = timedelta(days=7)


def store_code(artifacts: ArtifactStore, user: str, archive: BinaryIO) -> str:
    """Checks a seekable archive and keeps it. Returns the SHA-256 that a job names it by."""
    if archive.seek(0, io.SEEK_END) > MAX_CODE_BYTES:
        raise PayloadTooLargeError(
            f"The code is larger than {MAX_CODE_BYTES // 2**20} MiB. Leave data and models out."
        )
    archive.seek(0)
    try:
        with _Unpacked(fileobj=archive, mode="rb") as unpacked:
            _check_members(tarfile.TarFile(fileobj=unpacked))
            unpacked.read_to_checksum()
    except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError, ValueError, RecursionError):
        raise InvalidParametersError("The code is not a whole .tar.gz archive.") from None
    archive.seek(0)
    digest = hashlib.sha256()
    while block := archive.read(2**20):
        digest.update(block)
    archive.seek(0)
    artifacts.local.put(code_key(user, digest.hexdigest()), archive, durably=True)
    return digest.hexdigest()


def has_code(artifacts: ArtifactStore, user: str, sha256: str) -> bool:
    return artifacts.size(code_key(user, sha256)) is not None


def read_code(artifacts: ArtifactStore, user: str, sha256: str) -> Iterator[bytes]:
    offset = 0
    while block := artifacts.read(code_key(user, sha256), offset, 2**18):
        offset += len(block)
        yield block


def discard_unused_code(session: Session, artifacts: ArtifactStore, now: datetime) -> None:
    """Code stays for as long as a job or an experiment names it, and a week after its upload."""
    named = union(*(select(row.username, row.code_sha256) for row in (JobRow, ExperimentRow)))
    used = {code_key(user, sha256) for user, sha256 in session.execute(named) if sha256}
    for artifact in list(artifacts.under("code")):
        if artifact.key not in used and now - artifact.modified_at > UNUSED_CODE_LIFETIME:
            artifacts.delete(artifact.key)


def code_key(user: str, sha256: str) -> str:
    """Per user, so that knowing a digest does not give away another's code."""
    return "code/" + hashlib.sha256(f"{user}/{sha256}".encode()).hexdigest()


class _Unpacked(gzip.GzipFile):
    """Bounds what a small archive can make the server unpack or hold in memory."""

    def read(self, size: int | None = -1) -> bytes:
        # tarfile skips contents, and reads only headers, of whatever length they claim.
        if size is None or not 0 <= size <= MAX_HEADER_BYTES:
            raise InvalidParametersError("The code has a file name or a header that is too long.")
        _check_size(self.tell())
        return super().read(size)

    def read_to_checksum(self) -> None:
        while self.read(MAX_HEADER_BYTES):
            pass


def _check_members(members: Iterable[tarfile.TarInfo]) -> None:
    links: set[str] = set()
    paths: list[str] = []
    name_bytes = 0
    for count, member in enumerate(members, start=1):
        path = PurePosixPath(member.name)
        paths.append(_as_prefix(member.name))
        _check_size(member.offset_data + member.size)
        name_bytes += len(member.name) + len(member.linkname)
        member.pax_headers = {}  # tarfile keeps every member that it has read.
        if count > MAX_CODE_FILES or name_bytes > 200 * MAX_CODE_FILES:
            raise PayloadTooLargeError(
                f"The code has more than {MAX_CODE_FILES:,} files. Leave data sets out."
            )
        if _leads_outside(path) or (member.islnk() and _leads_outside(member.linkname)):
            _refuse(path, "lies outside the code's folder")
        if member.issym():
            links.add(paths[-1])
        elif member.islnk():
            paths.append(_as_prefix(member.linkname))  # It is another way to write to that.
        elif member.issparse() or not (member.isfile() or member.isdir()):
            _refuse(path, "is not an ordinary file, a folder or a link")
    # A link may point anywhere, such as at a data set, as long as nothing is written through it.
    for first, following in pairwise(sorted(paths)):
        if first in links and following.startswith(first):
            _refuse(PurePosixPath(following), "would be written through a symbolic link")


def _as_prefix(name: str) -> str:
    """Sorted in this form, a path comes just before those that lie under it."""
    return "".join(f"{part}/" for part in PurePosixPath(name).parts)


def _leads_outside(name: str | PurePosixPath) -> bool:
    path = PurePosixPath(name)
    return path.is_absolute() or ".." in path.parts


def _check_size(unpacked_bytes: int) -> None:
    if unpacked_bytes > MAX_UNPACKED_CODE_BYTES:
        raise PayloadTooLargeError("The code unpacks to more than 1 GiB. Leave data sets out.")


def _refuse(path: PurePosixPath, fault: str) -> NoReturn:
    raise InvalidParametersError(
        f"{str(path)[:200]!r} in the code's archive {fault}. Pack the folder without it."
    )
