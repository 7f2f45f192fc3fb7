"""A folder as a .tar.gz whose bytes depend on nothing but names, contents and execute bits."""

import gzip
import hashlib
import stat
import tarfile
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import IO

from pai_client.ignoring import code_paths
from pai_formats.jobs.model import MAX_CODE_BYTES, MAX_CODE_FILES, MAX_UNPACKED_CODE_BYTES
from pai_formats.problems import PaiError, Problem

# 1 January 2000. With an earlier time than 1980, building a wheel from the code would fail.
_FIXED_TIME = 946_684_800
_LEAVE_OUT = (
    "List data, models and the like in a .paiignore file, which is written like .gitignore."
)


@dataclass(frozen=True)
class Archive:
    file: IO[bytes]
    sha256: str


@contextmanager
def pack(folder: Path) -> Iterator[Archive]:
    folder = folder.resolve()
    sizes = _measure(folder)
    with tempfile.TemporaryFile() as file:
        try:
            _write(folder, list(sizes), _Capped(file))
        except _TooLargeError:
            limit = f"{MAX_CODE_BYTES >> 20} MiB"
            raise _too_large(f"Compressed, the code is over {limit}.", folder, sizes) from None
        file.seek(0)
        digest = hashlib.file_digest(file, "sha256").hexdigest()
        file.seek(0)
        yield Archive(file, digest)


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


def _measure(folder: Path) -> dict[Path, int]:
    if not folder.is_dir():
        raise PaiError(Problem("This is not a folder.", "Name the code's folder.", str(folder)))
    if Path.home().resolve().is_relative_to(folder):
        cause = "This would upload your whole home folder, with its keys and tokens."
        raise PaiError(Problem(cause, "Use the folder of the project.", str(folder)))
    paths = list(islice(code_paths(folder), MAX_CODE_FILES + 1))
    if len(paths) > MAX_CODE_FILES:
        cause = f"The code has over {MAX_CODE_FILES:,} files, many in {paths[-1].parent}."
        raise PaiError(Problem(cause, _LEAVE_OUT, str(folder)))
    sizes = {path: path.lstat().st_size for path in paths}
    if sum(sizes.values()) > MAX_UNPACKED_CODE_BYTES:
        raise _too_large(f"The code is over {MAX_UNPACKED_CODE_BYTES >> 30} GiB.", folder, sizes)
    return sizes


def _write(folder: Path, paths: list[Path], file: _Capped) -> None:
    with (
        gzip.GzipFile("", "wb", compresslevel=6, fileobj=file, mtime=0) as compressed,
        tarfile.TarFile(fileobj=compressed, mode="w", format=tarfile.GNU_FORMAT) as archive,
    ):
        for path in paths:
            member = _member(path, folder)
            if not member.isfile():
                archive.addfile(member)
                continue
            with path.open("rb") as content:
                archive.addfile(member, content)


def _member(path: Path, folder: Path) -> tarfile.TarInfo:
    facts = path.lstat()
    member = tarfile.TarInfo(path.relative_to(folder).as_posix())
    member.mtime = _FIXED_TIME
    member.mode = 0o755 if facts.st_mode & stat.S_IXUSR else 0o644
    if stat.S_ISLNK(facts.st_mode):
        member.type, member.linkname = tarfile.SYMTYPE, str(path.readlink())
    elif stat.S_ISDIR(facts.st_mode):
        member.type = tarfile.DIRTYPE
    else:
        member.size = facts.st_size
    return member


def _too_large(cause: str, folder: Path, sizes: dict[Path, int]) -> PaiError:
    largest = sorted(sizes, key=sizes.__getitem__, reverse=True)[:5]
    lines = [f"{sizes[path] / 2**20:8.1f} MiB  {path.relative_to(folder)}" for path in largest]
    return PaiError(
        Problem(f"{cause} Its largest files:", _LEAVE_OUT, str(folder), "\n".join(lines))
    )
