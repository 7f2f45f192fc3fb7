"""Sending files and folders. The server keeps what it has of a large file for the next try."""

import hashlib
import logging
import os
import posixpath
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO

from pai_client.transfers import PART_BYTES, Copy, Transfer
from pai_client.transport import UNHURRIED, RefusedError
from pai_formats.problems import PaiError, Problem

if TYPE_CHECKING:
    from pai_client.files import FileEntry

logger = logging.getLogger("pai_client")

HDFS_BLOCK_BYTES = 128 * 2**20


class Upload(Transfer):
    def run(self, local: Path, remote: str) -> None:
        mode = local.stat().st_mode
        if not (stat.S_ISDIR(mode) or stat.S_ISREG(mode)):
            raise PaiError(Problem("This is no file or folder.", "Name one.", str(local)))
        self._empty_folders: list[str] = []
        try:
            there = self._files.stat(remote)
        except RefusedError as error:
            if error.code != "NoFileError":
                raise
            there = None
        copies = list(self._plan(local, remote, there))
        for folder in self._empty_folders:
            self._transport.json("PUT", "/files/folder", params={"path": folder})
        self._copy_all(copies)

    def _plan(self, local: Path, remote: str, there: "FileEntry | None") -> Iterator[Copy]:
        """All of it comes before any change, so a clash is found while nothing is half done."""
        if there and (there.kind == "folder") != local.is_dir():
            cause = f"{there.path} is a {there.kind}, and {local} cannot take its place."
            raise PaiError(Problem(cause, "Remove it with `pai fs rm`, or choose another name."))
        if not local.is_dir():
            size = local.stat().st_size
            yield Copy(
                local, remote, size, bool(there and (there.kind, there.size) == ("file", size))
            )
            return
        entries = {entry.name: entry for entry in self._files.ls(remote)} if there else {}
        children = [child for child in sorted(local.iterdir()) if _can_be_sent(child)]
        if not (children or there):
            self._empty_folders.append(remote)
        for child in children:
            yield from self._plan(
                child, posixpath.join(remote, child.name), entries.get(child.name)
            )

    def _copy(self, copy: Copy) -> None:
        with copy.local.open("rb") as file:
            is_program = bool(os.fstat(file.fileno()).st_mode & stat.S_IXUSR)
            query = {"path": copy.remote, "executable": is_program}
            if len(start := file.read(PART_BYTES + 1)) <= PART_BYTES:
                self._transport.json("PUT", "/files/content", params=query, content=start)
            else:
                file.seek(0)
                self._send_in_parts(copy, file, query)

    def _send_in_parts(self, copy: Copy, file: BinaryIO, query: dict[str, Any]) -> None:
        version, status = _version(file), os.fstat(file.fileno())
        is_for_hdfs = copy.remote.lower().startswith("hdfs:/")
        # No digest is checked there, so a file must never go on from another one's start.
        upload = f"{version}-{status.st_ino}-{status.st_ctime_ns}" if is_for_hdfs else version
        query = query | {"upload": upload, "size": status.st_size}
        received = self._transport.json("GET", "/files/upload", params=query)["received"]
        if received:
            logger.warning("%s: going on from %d%%.", copy.local, 100 * received // query["size"])
        if is_for_hdfs:
            self._stream_rest(copy, file, query, received)
        else:
            query["sha256"] = self._send_rest(copy, file, query, received)
        if _version(file) != version:
            raise _changed(copy)
        self._transport.json("POST", "/files/upload", params=query, timeout=UNHURRIED)

    def _send_rest(self, copy: Copy, file: BinaryIO, query: dict[str, Any], received: int) -> str:
        """Returns the SHA-256 of the whole file."""
        digest, offset = hashlib.sha256(), 0
        while part := file.read(
            min(received - offset, PART_BYTES) if offset < received else PART_BYTES
        ):
            digest.update(part)
            if offset >= received:
                place = query | {"offset": offset}
                self._transport.json("PATCH", "/files/upload", params=place, content=part)
            offset += len(part)
            self._report(copy, max(offset, received))
        return digest.hexdigest()

    def _stream_rest(
        self, copy: Copy, file: BinaryIO, query: dict[str, Any], received: int
    ) -> None:
        """HDFS keeps each part as a block, so the parts are too large to hold in memory."""

        def content(end: int) -> Iterator[bytes]:
            while (left := end - file.tell()) > 0:
                if not (block := file.read(min(left, 2**20))):
                    raise _changed(copy)
                yield block
                self._report(copy, file.tell())

        file.seek(received)
        for offset in range(received, query["size"], HDFS_BLOCK_BYTES):
            end = min(offset + HDFS_BLOCK_BYTES, query["size"])
            self._transport.json(
                "PATCH",
                "/files/upload/stream",
                params=query | {"offset": offset},
                headers={"Content-Length": str(end - offset)},
                content=content(end),
                timeout=UNHURRIED,
            )


def _changed(copy: Copy) -> PaiError:
    fix = "Send it again when nothing writes to it."
    return PaiError(Problem("The file changed while it was sent.", fix, str(copy.local)))


def _version(file: BinaryIO) -> str:
    status = os.fstat(file.fileno())
    return f"{status.st_size}-{status.st_mtime_ns}"


def _can_be_sent(path: Path) -> bool:
    """A link to a file counts as that file. One to a folder could lead in a circle."""
    if any("\ud800" <= character <= "\udfff" for character in path.name):
        raise PaiError(Problem("This name is not UTF-8.", "Rename it.", ascii(str(path))))
    if path.is_file() or (path.is_dir() and not path.is_symlink()):
        return True
    logger.warning("%s is left out: it is neither a folder, a file nor a link to a file.", path)
    return False
