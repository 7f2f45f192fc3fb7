"""Reads any kind of package as a stream of entries, without touching the disk."""

import bz2
import gzip
import io
import lzma
import posixpath
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Literal

import zstandard

_DECOMPRESSORS: dict[str, Callable[..., Any]] = {
    "bz2": bz2.open,
    "gz": gzip.open,
    "tar": nullcontext,
    "tgz": gzip.open,
    "xz": lzma.open,
    "zst": zstandard.open,
}


@dataclass(frozen=True)
class Entry:
    path: str
    """Relative to the root, with no leading slash."""
    kind: Literal["file", "folder", "symlink", "hardlink"]
    mode: int
    size: int = 0
    content: IO[bytes] | None = None
    """Readable only until the next entry is taken."""
    target: str = ""
    owner: int = 0


def file_entry(path: str, content: bytes, mode: int = 0o644) -> Entry:
    return Entry(path, "file", mode, len(content), io.BytesIO(content))


def entries_of(file_name: str, path: Path) -> Iterator[Entry]:
    """`file_name` tells the format: deb, conda, wheel, jar, or a compressed tar."""
    if file_name.endswith((".whl", ".jar")):
        yield from _zip_entries(path)
        return
    with (
        _open_tar_stream(file_name, path) as stream,
        tarfile.open(fileobj=stream, mode="r|", bufsize=1 << 16) as archive,
    ):
        for member in archive:
            name = _relative(member.name)
            if member.isfile():
                yield Entry(name, "file", member.mode, member.size, archive.extractfile(member))
            elif member.isdir() and name:
                yield Entry(name, "folder", member.mode)
            elif member.issym():
                yield Entry(name, "symlink", 0o777, target=member.linkname)
            elif member.islnk():
                yield Entry(name, "hardlink", member.mode, target=_relative(member.linkname))


def _zip_entries(path: Path) -> Iterator[Entry]:
    with zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            if not member.is_dir():
                mode = 0o755 if member.external_attr >> 16 & 0o100 else 0o644
                with archive.open(member) as content:
                    yield Entry(_relative(member.filename), "file", mode, member.file_size, content)


@contextmanager
def _open_tar_stream(file_name: str, path: Path) -> Iterator[IO[bytes]]:
    with path.open("rb") as file:
        if file_name.endswith(".conda"):
            archive = zipfile.ZipFile(file)
            file_name = next(name for name in archive.namelist() if name.startswith("pkg-"))
            inner = archive.open(file_name)
        elif file_name.endswith(".deb"):
            file_name, inner = _deb_data(file)
        else:
            inner = file
        with _DECOMPRESSORS[file_name.rpartition(".")[2]](inner) as stream:
            yield stream


def _deb_data(file: IO[bytes]) -> tuple[str, IO[bytes]]:
    """A .deb is an `ar` archive whose last member holds the files. Gives its name and bytes."""
    file.seek(len(b"!<arch>\n"))
    while not (header := file.read(60)).startswith(b"data.tar"):
        size = int(header[48:58])
        file.seek(size + size % 2, io.SEEK_CUR)
    name = header[:16].decode().rstrip(" /")
    # gzip alone takes the byte that pads an odd size for the start of another archive.
    return name, io.BytesIO(file.read(int(header[48:58]))) if name.endswith(".gz") else file


def _relative(name: str) -> str:
    return posixpath.normpath(f"/{name}").lstrip("/")
