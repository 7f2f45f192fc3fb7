"""A port of this computer that leads to a port of a task."""

import asyncio
import errno
import logging
import socket
from collections.abc import Iterator, Sequence
from contextlib import AsyncExitStack, ExitStack, closing, contextmanager, suppress
from functools import partial
from typing import NoReturn

from pai_client import frames
from pai_client.entering import Entrance, Source
from pai_client.local_users import is_another_users
from pai_formats.problems import PaiError, Problem

logger = logging.getLogger("pai_client")


@contextmanager
def listening(port: int) -> Iterator[Sequence[socket.socket]]:
    """On both loopback addresses: a browser tries either, and no other program may answer it.

    Port 0 stands for any free one.
    """
    with ExitStack() as stack:
        try:
            listeners = [stack.enter_context(socket.create_server(("127.0.0.1", port)))]
            port = listeners[0].getsockname()[1]
            listeners += map(stack.enter_context, _listen_on_ipv6(port))
        except OSError as error:
            reason = "it is in use" if error.errno == errno.EADDRINUSE else "it is not allowed"
            cause = f"Cannot listen on port {port} of this computer: {reason}."
            raise PaiError(Problem(cause, "Choose another. 0 takes any free port.")) from None
        yield listeners


async def forward(listeners: Sequence[socket.socket], entrance: Entrance, port: int) -> NoReturn:
    carry = partial(_carry, entrance, port)
    async with AsyncExitStack() as stack:
        for listener in listeners:
            stack.callback((await asyncio.start_server(carry, sock=listener)).close)
        while True:
            await asyncio.Event().wait()


def _listen_on_ipv6(port: int) -> list[socket.socket]:
    try:
        return [socket.create_server(("::1", port), family=socket.AF_INET6)]
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise
        return []


async def _carry(
    entrance: Entrance, port: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
) -> None:
    async def source() -> Source:
        while block := await reader.read(frames.BLOCK_BYTES):
            yield frames.STDIN + block
        yield frames.END_OF_INPUT

    async def sink(stream: bytes, data: bytes) -> None:
        if stream == frames.STDOUT:
            writer.write(data)
            await writer.drain()
        elif b"refused" in data:
            logger.warning("Nothing in the task listens on 127.0.0.1:%d.", port)

    # Before Python 3.12, asyncio prints a traceback for a handler that is cancelled.
    with closing(writer), suppress(ConnectionError, asyncio.CancelledError):
        if is_another_users(writer.get_extra_info("peername"), writer.get_extra_info("sockname")):
            logger.warning("Refused a connection from another user of this computer.")
            return
        try:
            await entrance.connect(port, source(), sink)
        except PaiError as error:
            logger.warning("%s", error)
