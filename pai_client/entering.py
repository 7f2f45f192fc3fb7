"""Reaching a running task through the server: a command, a port, or SSH."""

import asyncio
import json
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass
from typing import NoReturn

from websockets import ConnectionClosed
from websockets.asyncio.client import ClientConnection

from pai_client import frames
from pai_client.frames import Size
from pai_client.racing import first_of
from pai_client.transport import RefusedError, Transport, UnavailableError
from pai_formats.problems import Problem

Source = AsyncGenerator[bytes, None]
"""Frames for the task."""
Sink = Callable[[bytes, bytes], Awaitable[None]]
"""Takes a stream's number and some of its bytes."""


@dataclass(frozen=True)
class Entrance:
    """The way into one task. Each method returns the exit status of what ran there."""

    transport: Transport
    path: str
    role: str
    index: int

    async def execute(
        self,
        command: Sequence[str],
        source: Source,
        sink: Sink,
        terminal: tuple[str, Size] | None = None,
    ) -> int:
        """With no command, a shell. `terminal` has its kind, as in TERM, and its size."""
        screen = terminal and {"kind": terminal[0], **terminal[1]._asdict()}
        request = json.dumps({"command": command, "terminal": screen})
        return await self._exchange("exec", source, sink, request)

    async def connect(self, port: int, source: Source, sink: Sink) -> int:
        return await self._exchange(f"ports/{port}", source, sink)

    async def speak_ssh(self, source: Source, sink: Sink) -> int:
        return await self._exchange("ssh", source, sink)

    async def _exchange(self, route: str, source: Source, sink: Sink, request: str = "") -> int:
        task = {"role": self.role, "index": self.index}
        async with (
            aclosing(source),
            await self.transport.open_socket(f"{self.path}/{route}", task) as socket,
        ):
            with suppress(ConnectionClosed):
                if request:
                    await socket.send(request)
                return await first_of(_receive(socket, sink), _send(source, socket))
        fix = "Connect again. The job goes on."
        raise UnavailableError(Problem("The connection was lost.", fix, self.transport.url))


async def _send(source: Source, socket: ClientConnection) -> NoReturn:
    with suppress(ConnectionClosed):
        async for frame in source:
            await socket.send(frame)
    while True:  # The task has the last word.
        await asyncio.Event().wait()


async def _receive(socket: ClientConnection, sink: Sink) -> int:
    while (frame := await socket.recv(decode=False))[:1] != frames.ENDING:
        if frame[1:]:
            await sink(frame[:1], frame[1:])
    ending = json.loads(frame[1:])
    if "exitCode" not in ending:
        raise RefusedError(ending["code"], Problem(ending["message"], ""))
    return int(ending["exitCode"])
