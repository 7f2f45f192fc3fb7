"""A loopback port that leads to a port as a machine sees it."""

import shlex
import socket
import socketserver
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress

import paramiko

from pai_formats.problems import PaiError
from pai_management.remote.shell import Shell
from pai_management.remote.streams import SSH_ERRORS, ChannelEndedError, DeadlinePassedError

Tunnel = tuple[paramiko.Channel, bytes]
"""A channel to the port, and what has been read from it already."""

_CHUNK_BYTES = 256 << 10

# bash is the one program on every supported system that can open a TCP connection.
_RELAY = """
exec 3<>"/dev/tcp/$1/$2" || exit
printf %s "$3" >&2
cat <&3 & cat <&0 >&3 &
wait -n
kill $(jobs -p)
"""


def start_relay(shell: Shell, host: str, port: int) -> Tunnel:
    """For an sshd that forwards nothing: the shell's own input and output become the tunnel."""
    relay = shlex.join(["bash", "--norc", "-c", _RELAY, "relay", host, str(port)])
    shell.hand_over(f'exec {relay} "$pai_token"')
    return shell.streams.channel, bytes(shell.streams.stdout)


@contextmanager
def listen(open_tunnel: Callable[[], AbstractContextManager[Tunnel]]) -> Iterator[int]:
    """Each caller gets a tunnel of its own, or is hung up on if none can be made."""
    callers: set[socket.socket] = set()

    class Handler(socketserver.BaseRequestHandler):
        def handle(self) -> None:
            callers.add(self.request)
            with (
                suppress(PaiError, ChannelEndedError, DeadlinePassedError, *SSH_ERRORS),
                open_tunnel() as tunnel,
            ):
                _splice(self.request, *tunnel)
            callers.discard(self.request)

    with _Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()
            for caller in list(callers):
                with suppress(OSError):
                    caller.shutdown(socket.SHUT_RDWR)


class _Server(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128


def _splice(caller: socket.socket, channel: paramiko.Channel, already_read: bytes) -> None:
    def upload() -> None:
        with suppress(*SSH_ERRORS):
            while data := caller.recv(_CHUNK_BYTES):
                channel.sendall(data)
        with suppress(*SSH_ERRORS):
            channel.shutdown_write()

    caller.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    channel.settimeout(None)
    threading.Thread(target=upload, daemon=True).start()
    try:
        caller.sendall(already_read)
        while data := channel.recv(_CHUNK_BYTES):
            caller.sendall(data)
    finally:
        caller.shutdown(socket.SHUT_RDWR)
