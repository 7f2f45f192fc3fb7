"""A folder as a .tar.gz whose bytes depend on nothing but names, contents and execute bits."""

import gzip
import hashlib
import stat
import tarfile
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import IO

from pai_client.ignoring import code_paths
from pai_client.transport import RefusedError, Transport
from pai_formats.jobs.model import MAX_CODE_BYTES, MAX_CODE_FILES, MAX_UNPACKED_CODE_BYTES
from pai_formats.problems import PaiError, Problem
from pai_formats.sizes import readable

# 1 January 2000. With an earlier time than 1980, building a wheel from the code would fail.
_FIXED_TIME = 946_684_800


@dataclass(frozen=True)
class Archive:
    file: IO[bytes]
    sha256: str

    def upload(self, transport: Transport) -> str:
        """Returns its hash. Code that the server has is not sent."""
        path = f"/code/{self.sha256}"
        try:
            with transport.open("HEAD", path):
                return self.sha256
        except RefusedError:
            # A refused upload is cut off before its reason can be read, so ask first.
            transport.json("GET", "/users/me")
        transport.json("PUT", path, content=self.file)
        return self.sha256


def pack(folder: Path) -> AbstractContextManager[Archive]:
    folder = checked_folder(folder)
    members = ((path.relative_to(folder).as_posix(), path) for path in code_paths(folder))
    return pack_members(members, str(folder), ".paiignore", MAX_UNPACKED_CODE_BYTES)


@contextmanager
def pack_members(
    members: Iterable[tuple[str, Path]], where: str, ignore_file: str, max_bytes: int
) -> Iterator[Archive]:
    """Takes each name in the archive with its path. `max_bytes` is before compression."""
    fix = (
        f"List data, models and the like in a {ignore_file} file, which is written like .gitignore."
    )
    paths = dict(islice(members, MAX_CODE_FILES + 1))
    if len(paths) > MAX_CODE_FILES:
        cause = f"The code has over {MAX_CODE_FILES:,} files, many in {paths.popitem()[1].parent}."
        raise PaiError(Problem(cause, fix, where))
    sizes = {name: path.lstat().st_size for name, path in paths.items()}
    if sum(sizes.values()) > max_bytes:
        raise _too_large(Problem(f"The code is over {readable(max_bytes)}.", fix, where), sizes)
    with tempfile.TemporaryFile() as file:
        try:
            _write(paths, _Capped(file))
        except _TooLargeError:
            cause = f"Compressed, the code is over {readable(MAX_CODE_BYTES)}."
            raise _too_large(Problem(cause, fix, where), sizes) from None
        file.seek(0)
        digest = hashlib.file_digest(file, "sha256").hexdigest()
        file.seek(0)
        yield Archive(file, digest)


def checked_folder(folder: Path) -> Path:
    folder = folder.resolve()
    if not folder.is_dir():
        raise PaiError(Problem("This is not a folder.", "Name the code's folder.", str(folder)))
    if Path.home().resolve().is_relative_to(folder):
        cause = "This would upload your whole home folder, with its keys and tokens."
        raise PaiError(Problem(cause, "Use the folder of the project.", str(folder)))
    return folder


class _TooLargeError(Exception): ...


class _Capped:
    """Gives up at the limit, without compressing the rest of a large file."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def write(self, content: bytes) -> int:
        if self._file.tell() + len(content) > MAX_CODE_BYTES:
            raise _TooLargeError
        return self._file.write(content)

    def flush(self) -> None:
        self._file.flush()


def _write(paths: Mapping[str, Path], file: _Capped) -> None:
    with (
        gzip.GzipFile("", "wb", compresslevel=6, fileobj=file, mtime=0) as compressed,
        tarfile.TarFile(fileobj=compressed, mode="w", format=tarfile.GNU_FORMAT) as archive,
    ):
        for name, path in paths.items():
            member = _member(name, path)
            if not member.isfile():
                archive.addfile(member)
                continue
            with path.open("rb") as content:
                archive.addfile(member, content)


def _member(name: str, path: Path) -> tarfile.TarInfo:
    facts = path.lstat()
    member = tarfile.TarInfo(name)
    member.mtime = _FIXED_TIME
    member.mode = 0o755 if facts.st_mode & stat.S_IXUSR else 0o644
    if stat.S_ISLNK(facts.st_mode):
        member.type, member.linkname = tarfile.SYMTYPE, str(path.readlink())
    elif stat.S_ISDIR(facts.st_mode):
        member.type = tarfile.DIRTYPE
    else:
        member.size = facts.st_size
    return member


def _too_large(problem: Problem, sizes: Mapping[str, int]) -> PaiError:
    largest = sorted(sizes, key=sizes.__getitem__, reverse=True)[:5]
    lines = "\n".join(f"{sizes[name] / 2**20:8.1f} MiB  {name}" for name in largest)
    return PaiError(replace(problem, cause=f"{problem.cause} Its largest files:", detail=lines))
