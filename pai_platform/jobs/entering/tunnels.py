"""A port of a task as a Unix socket of this process, which any HTTP library can then use."""

import asyncio
import socket
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx

from pai_client import frames
from pai_platform.errors import ApiError
from pai_platform.jobs.entering import commands
from pai_platform.jobs.entering.pods import PeerGoneError, Pods, RunningTask

KEPT_SECONDS = 60


class Tunnel:
    def __init__(self, pods: Pods, task: RunningTask, port: int) -> None:
        self._pods, self._task, self._port = pods, task, port
        self._folder = TemporaryDirectory(prefix="tunnel-")
        self.path = str(Path(self._folder.name, "socket"))
        self._listener = socket.create_server(self.path, family=socket.AF_UNIX)
        # Each connection starts a process in the task, so a page's many requests share a few.
        limits = httpx.Limits(max_keepalive_connections=6, keepalive_expiry=KEPT_SECONDS)
        self.http = httpx.AsyncHTTPTransport(uds=self.path, limits=limits, verify=False)
        self.users, self.was_used = 0, True

    async def serve_while_used(self) -> None:
        with (
            self._folder,
            closing(await asyncio.start_unix_server(self._carry, sock=self._listener)),
        ):
            while self.users or self.was_used:
                self.was_used = False
                await asyncio.sleep(KEPT_SECONDS)

    async def _carry(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        connection = commands.connection("localhost", self._port)
        with closing(writer), suppress(PeerGoneError, ApiError):
            await self._pods.run(self._task, connection, _Client(reader, writer))


class Tunnels:
    def __init__(self, pods: Pods) -> None:
        self._pods = pods
        self._open: dict[tuple[RunningTask, int], Tunnel] = {}
        self._keepers: set[asyncio.Task[None]] = set()

    @contextmanager
    def to(self, task: RunningTask, port: int) -> Iterator[Tunnel]:
        if (task, port) not in self._open:
            self._open[task, port] = Tunnel(self._pods, task, port)
            keeper = asyncio.create_task(self._keep(task, port))
            self._keepers.add(keeper)
            keeper.add_done_callback(self._keepers.discard)
        tunnel = self._open[task, port]
        tunnel.users += 1
        try:
            yield tunnel
        finally:
            tunnel.users -= 1
            tunnel.was_used = True

    async def _keep(self, task: RunningTask, port: int) -> None:
        try:
            await self._open[task, port].serve_while_used()
        finally:
            await self._open.pop((task, port)).http.aclose()


class _Client:
    """One connection to the socket, as the `Peer` of the command that carries it on."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer
        self._has_left = False

    async def receive(self) -> bytes:
        if self._has_left:
            raise PeerGoneError
        with suppress(ConnectionError):
            if data := await self._reader.read(frames.BLOCK_BYTES):
                return frames.STDIN + data
        self._has_left = True
        return frames.END_OF_INPUT

    async def send(self, frame: bytes) -> None:
        if frame[:1] != frames.STDOUT:
            return
        try:
            self._writer.write(frame[1:])
            await self._writer.drain()
        except ConnectionError:
            raise PeerGoneError from None
