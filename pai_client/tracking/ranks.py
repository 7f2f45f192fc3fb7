"""How the processes of a distributed trial agree, whichever framework they train with."""

from __future__ import annotations

import hashlib
import json
import os
import socket
import time
from contextlib import closing, suppress
from typing import Any

from pai_formats.problems import PaiError, Problem

PORT_LABEL = "tracking"
MEETING_SECONDS = 600

_ALL_MUST_CALL = "Every rank must call should_stop, and a sharded checkpoint, equally often."


class Ranks:
    """They meet only when they first must, so a script may use the SDK on rank 0 alone."""

    def __init__(self, rank: int | None, size: int | None) -> None:
        self.rank = _number("RANK", 0) if rank is None else rank
        self.size = _number("WORLD_SIZE", 1) if size is None else size
        if not 0 <= self.rank < self.size:
            cause = f"There is no rank {self.rank} in a world of {self.size}."
            raise PaiError(Problem(cause, "Set both RANK and WORLD_SIZE, or neither."))
        self.is_chief = self.rank == 0
        self._links: list[_Link] = []

    def gather(self, value: Any) -> list[Any]:
        """Every rank's value, by rank. It returns once all have called it."""
        if self.size == 1:
            return [value]
        try:
            if not self._links:
                self._links = self._receive_others() if self.is_chief else [self._reach_chief()]
            if not self.is_chief:
                self._links[0].send(value)
                return list(self._links[0].receive())
            values = [value, *(link.receive() for link in self._links)]
            for link in self._links:
                link.send(values)
            return values
        except (OSError, ValueError) as error:
            cause = f"Rank {self.rank} cannot agree with the other ranks: {error}."
            raise PaiError(Problem(cause, _ALL_MUST_CALL)) from None

    def close(self) -> None:
        for link in self._links:
            link.close()

    def _receive_others(self) -> list[_Link]:
        host, port = _meeting_place()
        links: dict[int, _Link] = {}
        with closing(socket.socket()) as listener:
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            listener.bind((host if host in ("localhost", "127.0.0.1") else "", port))
            listener.listen(self.size)
            listener.settimeout(MEETING_SECONDS)
            greetings = {_greeting(rank): rank for rank in range(1, self.size)}
            while greetings:
                link = _Link(listener.accept()[0])
                rank = greetings.pop(link.read_greeting(), None)
                if rank is None:
                    link.close()
                else:
                    links[rank] = link
        return [links[rank] for rank in sorted(links)]

    def _reach_chief(self) -> _Link:
        deadline = time.monotonic() + MEETING_SECONDS
        while True:
            try:
                connection = socket.create_connection(_meeting_place(), timeout=10)
                connection.sendall(_greeting(self.rank))
                return _Link(connection)
            except OSError:
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.05)


class _Link:
    """Lines of JSON. A rank may be busy for any length of time, so reading has no deadline."""

    def __init__(self, connection: socket.socket) -> None:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        connection.settimeout(None)
        self._socket, self._lines = connection, connection.makefile("rb")

    def read_greeting(self) -> bytes:
        self._socket.settimeout(5)
        with suppress(OSError):
            greeting = self._lines.read(len(_greeting(0)))
            self._socket.settimeout(None)
            return greeting
        return b""

    def send(self, value: object) -> None:
        self._socket.sendall(json.dumps(value).encode() + b"\n")

    def receive(self) -> Any:
        line = self._lines.readline()
        if not line:
            raise ConnectionError("one of them has ended")
        return json.loads(line)

    def close(self) -> None:
        # A forked loader of data holds the socket too, and must not keep the others waiting.
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._lines.close()
        self._socket.close()


def _meeting_place() -> tuple[str, int]:
    role = os.environ.get("PAI_CURRENT_TASK_ROLE_NAME")
    port = _number(f"PAI_PORT_LIST_{role}_0_{PORT_LABEL}", 0) or _number("MASTER_PORT", 29500) + 1
    return os.environ.get("MASTER_ADDR", "localhost"), port


def _greeting(rank: int) -> bytes:
    """On the cluster, only the attempt's own tasks can make it."""
    return hashlib.sha256(f"{rank} {os.environ.get('PAI_TASK_TOKEN')}".encode()).digest()


def _number(variable: str, default: int) -> int:
    text = os.environ.get(variable, "").strip()
    if text and not text.isdecimal():
        raise PaiError(Problem(f"{variable} is {text!r:.50}.", "Set it to a whole number."))
    return int(text) if text else default
