"""The WebHDFS protocol. http.client moves whole blocks with no work for each byte."""

import json
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException, HTTPResponse
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import quote, urlencode, urlsplit

from pai_platform.errors import UnavailableError
from pai_platform.hdfs.failures import (
    ASK_AN_ADMIN,
    DISKS_ARE_FULL,
    NONE_FOUND,
    HadoopError,
    HdfsOffError,
)
from pai_platform.settings import Hdfs

Options = Mapping[str, object]

CONNECT_SECONDS = 3
ANSWER_SECONDS = 30
# A data node takes a minute to give up on a dead peer, and then goes on without it.
DATA_SECONDS = 180
_MOST_DEAD_NODES = 5
_BROKEN = (OSError, HTTPException)


class Exchange:
    """One request. Its body is written, and its answer read, a block at a time."""

    def __init__(self, method: str, url: str, seconds: float, size: int | None = 0) -> None:
        """With no `size`, the body goes in chunks."""
        target = urlsplit(url)
        self._connection = HTTPConnection(target.netloc, timeout=CONNECT_SECONDS)
        self._is_chunked = size is None
        self._response: HTTPResponse | None = None
        self._connection.putrequest(method, f"{target.path}?{target.query}")
        self._connection.putheader("Content-Type", "application/octet-stream")
        framing = ("Transfer-Encoding", "chunked") if size is None else ("Content-Length", size)
        self._connection.putheader(framing[0], str(framing[1]))
        self._connection.endheaders()
        self._connection.sock.settimeout(seconds)

    def write(self, block: bytes) -> None:
        with self._whole():
            try:
                chunk = b"%x\r\n%b\r\n" % (len(block), block) if self._is_chunked else block
                self._connection.send(chunk)
            except OSError:
                self._is_chunked = False
                self.answer()  # A data node that refuses says why, and hangs up.
                raise

    def answer(self) -> HTTPResponse:
        with self._whole():
            if self._response is None:
                if self._is_chunked:
                    self.write(b"")
                self._response = self._response or self._connection.getresponse()
            if self._response.status >= HTTPStatus.BAD_REQUEST:
                raise HadoopError(self._response.status, self._response.read(2**16))
            return self._response

    def read(self, size: int | None = None) -> bytes:
        response = self.answer()
        with self._whole():
            block = response.read(size)
            if not block and response.length:
                raise ConnectionError("the answer was cut short")
            return block

    def close(self) -> None:
        if self._response:
            self._response.close()
        self._connection.close()

    @contextmanager
    def _whole(self) -> Iterator[None]:
        try:
            yield
        except _BROKEN as error:
            cause = f"HDFS on {self._connection.host} stopped answering ({error})."
            raise UnavailableError(f"{cause} If that lasts: {ASK_AN_ADMIN}") from None


@dataclass(frozen=True)
class WebHdfs:
    hdfs: Hdfs
    user: str

    def call(
        self, method: str, op: str, path: PurePosixPath, options: Options | None = None
    ) -> Any:
        """For what the name node answers itself."""
        with closing(self.at_name_node(method, op, path, options or {})) as exchange:
            body = exchange.read()
        try:
            return json.loads(body or "null")
        except ValueError:
            raise HdfsOffError(self.hdfs.uri) from None

    def space(self) -> dict[str, int]:
        """The `capacity` and the `remaining` bytes of the data nodes that are alive."""
        return dict(self.call("GET", "GETSTATUS", PurePosixPath("/"))["FsStatus"])

    def at_name_node(self, method: str, op: str, path: PurePosixPath, options: Options) -> Exchange:
        query = urlencode({"op": op, "user.name": self.user, **options}, quote_via=quote)
        url = f"{self.hdfs.webhdfs_url}/webhdfs/v1{quote(str(path))}?{query}"
        try:
            return Exchange(method, url, ANSWER_SECONDS)
        except _BROKEN:
            raise HdfsOffError(self.hdfs.uri) from None

    def at_data_node(
        self, method: str, op: str, path: PurePosixPath, options: Options, size: int | None = 0
    ) -> Exchange:
        """The name node goes on naming a dead one for a while, so it is asked for another."""
        dead: list[str] = []
        while len(dead) < _MOST_DEAD_NODES:
            others = {"excludedatanodes": ",".join(dead)} if dead else {}
            with closing(self.at_name_node(method, op, path, {**options, **others})) as exchange:
                try:
                    url = exchange.answer().getheader("Location", "")
                except HadoopError as error:
                    # The name node has the same words for dead data nodes and for full ones.
                    found_none = op == "CREATE" and NONE_FOUND.encode() in error.body
                    if found_none and not dead and self.space()["capacity"]:
                        raise error.reworded(DISKS_ARE_FULL) from None
                    raise
            with suppress(*_BROKEN):
                return Exchange(method, url, DATA_SECONDS, size)
            dead.append(urlsplit(url).hostname or "")
        raise UnavailableError(f"The data nodes {', '.join(dead)} do not answer. {ASK_AN_ADMIN}")
