"""An SSH server for one connection to one task, so that no image needs an sshd or a key.

The caller has already proved who they are. Each channel becomes a command in the task.
"""

import asyncio
import logging
import socket
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import Any, NoReturn

import asyncssh
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from pai_client import frames
from pai_client.frames import Size
from pai_client.racing import first_of
from pai_platform.errors import ApiError
from pai_platform.jobs.entering import commands
from pai_platform.jobs.entering.commands import Command, Terminal
from pai_platform.jobs.entering.pods import Peer

# It would log every command that users run.
asyncssh.set_log_level(logging.WARNING)

Runner = Callable[[Command, Peer], Awaitable[int]]

_FAILED = 255
# OpenSSH prefers ChaCha20, which costs this library several times as much.
_CIPHERS = ["aes128-gcm@openssh.com", "aes256-gcm@openssh.com", "aes128-ctr", "aes256-ctr"]


async def serve_ssh(peer: Peer, run: Runner, host_key_seed: bytes) -> int:
    """Speaks SSH over the peer's input and output, until either side hangs up."""
    ours, theirs = socket.socketpair()
    reader, writer = await asyncio.open_unix_connection(sock=ours)
    sending = asyncio.Lock()

    async def pass_input() -> int:
        while (frame := await peer.receive()) != frames.END_OF_INPUT:
            writer.write(frame[1:])
            await writer.drain()
        return 0

    async def pass_output() -> int:
        while block := await reader.read(frames.BLOCK_BYTES):
            async with sending:
                await peer.send(frames.STDOUT + block)
        return 0

    async def speak() -> NoReturn:
        with suppress(asyncssh.Error, ConnectionError):
            await asyncssh.run_server(
                theirs,
                server_factory=lambda: _Server(run, sending),
                server_host_keys=[_host_key(host_key_seed)],
                encryption_algs=_CIPHERS,
                compression_algs=None,
                encoding=None,
                line_editor=False,
                agent_forwarding=False,
                gss_host=None,
            )
        while True:  # Its last words have yet to pass.
            await asyncio.Event().wait()

    try:
        return await first_of(pass_output(), pass_input(), speak())
    except ConnectionError:
        return 0
    finally:
        writer.transport.abort()


class _Server(asyncssh.SSHServer):
    """What is not allowed here is refused: above all, listening on the server's own host."""

    def __init__(self, run: Runner, sending: asyncio.Lock) -> None:
        self._run, self._sending = run, sending

    def begin_auth(self, username: str) -> bool:
        return False

    def session_requested(self) -> "_Session":
        return _Session(self._run, self._sending)

    def connection_requested(
        self, dest_host: str, dest_port: int, orig_host: str, orig_port: int
    ) -> "_Forward":
        forward = _Forward(self._run, self._sending)
        forward.command = commands.connection(dest_host, dest_port)
        return forward


class _Channel:
    """Turns the library's callbacks into a `Peer`."""

    command: Command
    _channel: Any

    def __init__(self, run: Runner, sending: asyncio.Lock) -> None:
        self._run, self._sending = run, sending
        self._input: asyncio.Queue[bytes] = asyncio.Queue()
        self._has_room = asyncio.Event()
        self._has_room.set()
        self._task: asyncio.Task[None] | None = None

    async def receive(self) -> bytes:
        if self._input.empty():
            self._channel.resume_reading()
        return await self._input.get()

    async def send(self, frame: bytes) -> None:
        await self._has_room.wait()
        # The window is the client's word. Memory is bounded only by what it really takes.
        async with self._sending:
            with suppress(BrokenPipeError):
                self._write(frame[:1], frame[1:])

    def connection_made(self, chan: Any) -> None:
        self._channel = chan

    def session_started(self) -> None:
        self._task = asyncio.create_task(self._serve())

    def data_received(self, data: bytes, datatype: int | None) -> None:
        self._input.put_nowait(frames.STDIN + data)
        self._channel.pause_reading()

    def eof_received(self) -> bool:
        self._input.put_nowait(frames.END_OF_INPUT)
        return True

    def pause_writing(self) -> None:
        self._has_room.clear()

    def resume_writing(self) -> None:
        self._has_room.set()

    def connection_lost(self, exc: Exception | None) -> None:
        if self._task:
            self._task.cancel()

    async def _serve(self) -> None:
        status = _FAILED
        try:
            status = await self._run(self.command, self)
        except ApiError as error:
            await self.send(frames.STDERR + f"{error.message}\r\n".encode())
        finally:
            self._end(status)

    def _write(self, stream: bytes, data: bytes) -> None:
        if stream == frames.STDOUT:
            self._channel.write(data)

    def _end(self, status: int) -> None:
        self._channel.close()


class _Forward(_Channel, asyncssh.SSHTCPSession[bytes]): ...


class _Session(_Channel, asyncssh.SSHServerSession[bytes]):
    def shell_requested(self) -> bool:
        return self._choose(None)

    def exec_requested(self, command: str) -> bool:
        return self._choose(command)

    def subsystem_requested(self, subsystem: str) -> bool:
        self.command = commands.program(["sftp-server"])
        return subsystem == "sftp"

    def terminal_size_changed(self, width: int, height: int, pixwidth: int, pixheight: int) -> None:
        self._input.put_nowait(frames.resize(Size(width, height)))

    def _choose(self, line: str | None) -> bool:
        if (kind := self._channel.get_terminal_type()) is None:
            # As under sshd, this outlives the connection. VS Code's server counts on it.
            self.command = replace(commands.shell(line, None), hang_up=None)
        else:
            size = Size(*self._channel.get_terminal_size()[:2])
            self.command = commands.shell(line, Terminal(kind, size))
        return True

    def _write(self, stream: bytes, data: bytes) -> None:
        (self._channel.write if stream == frames.STDOUT else self._channel.write_stderr)(data)

    def _end(self, status: int) -> None:
        self._channel.exit(status)


@cache
def _host_key(seed: bytes) -> asyncssh.SSHKey:
    key = Ed25519PrivateKey.from_private_bytes(seed)
    return asyncssh.import_private_key(
        key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    )
