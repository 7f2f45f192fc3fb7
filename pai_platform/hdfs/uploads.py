"""Files on their way into HDFS. They wait in the user's folder, and take their names when whole.

Each piece of an upload is a file of its own, joined to the others once it is complete. Unlike an
append, that either happens or does not, so an upload that was cut short can safely go on.
"""

import hashlib
import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from pathlib import PurePosixPath

from pai_formats.sizes import readable
from pai_platform.errors import ApiError, ConflictFileError, QuotaExceededError
from pai_platform.hdfs.account import Account, Status
from pai_platform.hdfs.failures import DISKS_ARE_FULL, HadoopError

KEPT_SECONDS = 7 * 24 * 3600


class Uploads:
    def __init__(self, account: Account) -> None:
        self._account, self._web = account, account.web
        self.folder = account.home / ".pai-uploads"

    def write(self, path: PurePosixPath, content: bytes, *, executable: bool) -> None:
        publish = partial(self.publish, path=path, executable=executable)
        with closing(Piece(self._account, path, self._new_file(), len(content), publish)) as piece:
            piece.write(content)
            piece.finish()

    def received(self, path: PurePosixPath, upload: str, size: int) -> int:
        """It is refused now if it could not be finished."""
        nearest = next(parent for parent in (*path.parents, path) if self._account.status(parent))
        self._web.call("GET", "CHECKACCESS", nearest, {"fsaction": "-wx"})
        received = self._length(self._partial(path, upload))
        space = self._web.space()
        free = space["remaining"] // self._account.hdfs.replication
        if space["capacity"] and size - received > free:
            raise QuotaExceededError(
                f"{self._account.address(path)} needs {readable(size - received)}, and there is "
                f"room for {readable(free)}: {DISKS_ARE_FULL}"
            )
        return received

    def next_piece(self, path: PurePosixPath, upload: str, offset: int, size: int) -> "Piece":
        """The first replaces whatever else was on its way to that path, and sweeps out the old."""
        so_far = self.whole(path, upload, offset)
        for status in self._waiting() if offset == 0 else ():
            is_old = time.time() - status["modificationTime"] / 1000 > KEPT_SECONDS
            if is_old or status["pathSuffix"].startswith(_key(path)):
                self._web.call("DELETE", "DELETE", self.folder / status["pathSuffix"])

        def join(piece: PurePosixPath) -> None:
            if not offset:
                self._rename(piece, so_far)
            elif size:
                self._web.call("POST", "CONCAT", so_far, {"sources": piece})
            if self._length(so_far) != offset + size:
                self._web.call("DELETE", "DELETE", so_far)
                shown = self._account.address(path)
                raise ConflictFileError(f"Two uploads of {shown} have met. Send it again.")

        return Piece(self._account, path, self._new_file(), size, join)

    def whole(self, path: PurePosixPath, upload: str, size: int) -> PurePosixPath:
        """The upload's file, which must have just this much."""
        file = self._partial(path, upload)
        if (length := self._length(file)) != size:
            shown = self._account.address(path)
            raise ConflictFileError(f"{length} bytes of {shown} are here, not {size}.")
        return file

    def publish(self, file: PurePosixPath, path: PurePosixPath, *, executable: bool) -> None:
        if executable:
            self._web.call("PUT", "SETPERMISSION", file, {"permission": 755})
        self._web.call("PUT", "MKDIRS", path.parent)
        self._rename(file, path)

    def drop_all(self) -> int:
        if waiting := self._waiting():
            self._web.call("DELETE", "DELETE", self.folder, {"recursive": True})
        return sum(int(status["length"]) for status in waiting)

    def _rename(self, file: PurePosixPath, path: PurePosixPath) -> None:
        self._web.call("PUT", "RENAME", file, {"destination": path, "renameoptions": "OVERWRITE"})

    def _length(self, file: PurePosixPath) -> int:
        return int((self._account.status(file) or {"length": 0})["length"])

    def _waiting(self) -> list[Status]:
        return self._account.listing(self.folder) if self._account.status(self.folder) else []

    def _partial(self, path: PurePosixPath, upload: str) -> PurePosixPath:
        return self.folder / f"{_key(path)}.{_key(upload)}"

    def _new_file(self) -> PurePosixPath:
        return self.folder / f"piece-{secrets.token_hex(8)}"


class Piece:
    """One request's bytes, in a file that `use` moves elsewhere once it is complete."""

    def __init__(
        self,
        account: Account,
        target: PurePosixPath,
        file: PurePosixPath,
        size: int,
        use: Callable[[PurePosixPath], None],
    ) -> None:
        self._web, self._shown = account.web, account.address(target)
        self._file, self._use = file, use
        self._exchange = self._web.at_data_node("PUT", "CREATE", file, {}, size)

    def write(self, block: bytes) -> None:
        with self._explained():
            self._exchange.write(block)

    def finish(self) -> None:
        with self._explained():
            self._exchange.answer()
            self._use(self._file)

    def close(self) -> None:
        self._exchange.close()
        with suppress(HadoopError, ApiError):  # Then it is swept out later.
            self._web.call("DELETE", "DELETE", self._file)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except HadoopError as error:
            raise error.explained(self._shown) from None


def _key(name: object) -> str:
    return hashlib.sha256(ascii(str(name)).encode()).hexdigest()[:32]
