"""A port on 127.0.0.1 that leads to a lab machine, kept by a process of its own.

That process runs this file alone, so it imports nothing of paictl's.
"""

import os
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

# Marks the process, whose arguments are the only record of it.
MARK = "paictl-lab-forwarder"


def start_forwarder(address: str, port: int, preferred_port: int, link: str) -> int:
    """Returns the local port. The forwarder ends when the network link is gone."""
    try:
        listener = socket.create_server(("127.0.0.1", preferred_port))
    except OSError:
        listener = socket.create_server(("127.0.0.1", 0))
    with listener:
        local_port: int = listener.getsockname()[1]
        script = str(Path(__file__).resolve())
        subprocess.run(
            [sys.executable, "-I", script, MARK, address, str(port), str(local_port), link],
            stdin=listener.fileno(),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            start_new_session=True,
            check=True,
        )
    return local_port


def _serve(listener: socket.socket, target: tuple[str, int], link: str) -> None:
    listener.settimeout(1)
    while _exists(link):
        with suppress(TimeoutError, ConnectionError):
            client, _ = listener.accept()
            # Without the link, the address would lead out of the host's default route.
            if _exists(link):
                threading.Thread(target=_connect, args=(client, target), daemon=True).start()


def _connect(client: socket.socket, target: tuple[str, int]) -> None:
    with client, suppress(OSError), socket.create_connection(target, timeout=10) as server:
        server.settimeout(None)
        upstream = threading.Thread(target=_copy, args=(client, server), daemon=True)
        upstream.start()
        _copy(server, client)
        upstream.join()


def _copy(source: socket.socket, sink: socket.socket) -> None:
    with suppress(OSError):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while chunk := source.recv(65_536):
            sink.sendall(chunk)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_WR)


def _exists(link: str) -> bool:
    return link in dict(socket.if_nameindex()).values()


if __name__ == "__main__" and os.fork() == 0:
    _serve(socket.socket(fileno=0), (sys.argv[2], int(sys.argv[3])), sys.argv[5])
