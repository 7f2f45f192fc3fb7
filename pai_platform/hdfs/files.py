"""HDFS as one user may use it. The methods are those of `pai_platform.storage.Files`."""

import hashlib
import io
from contextlib import closing
from datetime import UTC, datetime
from pathlib import PurePosixPath

from pai_platform.errors import ConflictFileError, ForbiddenUserError, NoFileError
from pai_platform.hdfs.account import Account, Status
from pai_platform.hdfs.uploads import Piece, Uploads
from pai_platform.hdfs.webhdfs import Exchange
from pai_platform.settings import Hdfs
from pai_platform.storage.entries import Entry, Kind

_KINDS: dict[str, Kind] = {"FILE": "file", "DIRECTORY": "folder"}


class HdfsFiles:
    def __init__(self, hdfs: Hdfs, username: str) -> None:
        self._account = Account(hdfs, username)
        self._web, self._uploads = self._account.web, Uploads(self._account)

    def stat(self, address: str) -> Entry:
        with self._account.at(address) as path:
            if status := self._account.status(path):
                return self._entry(path, status)
            raise NoFileError(f"{self._account.address(path)} does not exist.")

    def entries(self, address: str) -> list[Entry]:
        with self._account.at(address) as path:
            found = {path / each["pathSuffix"]: each for each in self._account.listing(path)}
        found.pop(self._uploads.folder, None)
        return [self._entry(child, found[child]) for child in sorted(found)]

    def open(self, address: str, offset: int = 0) -> Exchange | io.BytesIO:
        if offset and offset >= self.stat(address).size:
            return io.BytesIO()  # WebHDFS would refuse.
        with self._account.at(address) as path:
            exchange = self._web.at_data_node("GET", "OPEN", path, {"offset": offset})
            try:
                exchange.answer()
            except BaseException:
                exchange.close()
                raise
            return exchange

    def make_folder(self, address: str) -> None:
        with self._account.at(address, to_change=True) as path:
            self._web.call("PUT", "MKDIRS", path)

    def write(self, address: str, content: bytes, *, executable: bool = False) -> None:
        with self._account.at(address, to_change=True) as path:
            self._uploads.write(path, content, executable=executable)

    def received(self, address: str, upload: str, size: int = 0) -> int:
        with self._account.at(address, to_change=True) as path:
            return self._uploads.received(path, upload, size)

    def append(self, address: str, upload: str, offset: int, content: bytes) -> int:
        with closing(self.next_piece(address, upload, offset, len(content))) as piece:
            piece.write(content)
            piece.finish()
        return offset + len(content)

    def next_piece(self, address: str, upload: str, offset: int, size: int) -> Piece:
        """For an `append` of more than memory should hold."""
        with self._account.at(address, to_change=True) as path:
            return self._uploads.next_piece(path, upload, offset, size)

    def finish(
        self,
        address: str,
        upload: str,
        size: int,
        sha256: str | None = None,
        *,
        executable: bool = False,
    ) -> None:
        with self._account.at(address, to_change=True) as path:
            partial = self._uploads.whole(path, upload, size)
            if sha256 and self._sha256(partial) != sha256.lower():
                self._web.call("DELETE", "DELETE", partial)
                raise ConflictFileError(f"{address} arrived damaged. Upload it again.")
            self._uploads.publish(partial, path, executable=executable)

    def drop_uploads(self) -> int:
        with self._account.at("hdfs:///"):
            return self._uploads.drop_all()

    def move(self, address: str, to: str) -> None:
        shown = self.stat(address).path
        with self._account.at(address) as path, self._account.at(to) as target:
            if self._account.home.is_relative_to(path):
                raise ForbiddenUserError(f"{shown} itself stays. Move what is in it.")
            if self._account.status(target):
                raise ConflictFileError(f"{self._account.address(target)} exists already.")
            if target.is_relative_to(path):
                raise ConflictFileError(f"{shown} cannot move into itself.")
            # With options, HDFS gives the reason for a refusal instead of a bare `false`.
            self._web.call("PUT", "RENAME", path, {"destination": target, "renameoptions": "NONE"})

    def remove(self, address: str, *, recursive: bool = False) -> None:
        with self._account.at(address) as path:
            shown = self._account.address(path)
            if self._account.home.is_relative_to(path):
                raise ForbiddenUserError(f"{shown} itself stays. Remove what is in it.")
            if not self._web.call("DELETE", "DELETE", path, {"recursive": recursive})["boolean"]:
                raise NoFileError(f"{shown} does not exist.")

    def _entry(self, path: PurePosixPath, status: Status) -> Entry:
        kind = _KINDS.get(status["type"], "link")
        # A client can set times that no calendar has.
        seconds = min(max(status["modificationTime"] / 1000, 0), 2**33)
        executable = kind == "file" and bool(int(status["permission"], 8) & 0o100)
        shown, modified_at = self._account.address(path), datetime.fromtimestamp(seconds, UTC)
        return Entry(path.name, shown, kind, status["length"], modified_at, executable)

    def _sha256(self, path: PurePosixPath) -> str:
        digest = hashlib.sha256()
        with closing(self.open(self._account.address(path))) as file:
            while block := file.read(2**20):
                digest.update(block)
        return digest.hexdigest()
