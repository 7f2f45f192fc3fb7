"""Sending and receiving on one SSH channel, under a deadline and without deadlock."""

import time
from collections.abc import Iterator
from contextlib import suppress

import paramiko

MAX_OUTPUT_BYTES = 256 << 20
SSH_ERRORS = (paramiko.SSHException, EOFError, OSError)
"""What paramiko may raise from any call once a connection is in trouble."""

_POLL_SECONDS = 0.05
_READ_BYTES = 1 << 20


class ChannelEndedError(Exception):
    """The remote program exited, or the connection died."""


class DeadlinePassedError(Exception):
    pass


class TooMuchOutputError(Exception):
    pass


class Streams:
    """Whatever is being waited for, both outputs are drained, so the other end never blocks."""

    def __init__(self, channel: paramiko.Channel) -> None:
        self.channel = channel
        self.stdout = bytearray()
        self.stderr = bytearray()
        self._deadline = 0.0
        channel.settimeout(_POLL_SECONDS)

    @property
    def ended(self) -> bool:
        return bool(self.channel.closed or self.channel.eof_received)

    def allow(self, seconds: float) -> None:
        self._deadline = time.monotonic() + seconds

    def send(self, data: bytes | memoryview) -> None:
        remaining = memoryview(data)
        while remaining:
            self._drain()
            self._check(self.ended)
            try:
                sent = self.channel.send(bytes(remaining[: self.channel.out_max_packet_size]))
            except TimeoutError:
                continue
            except SSH_ERRORS as error:
                raise ChannelEndedError from error
            remaining = remaining[sent:]

    def read_until(self, stream: bytearray, marker: bytes) -> bytes:
        """Takes what precedes the marker, and the marker, out of `stdout` or `stderr`."""
        searched = 0
        ended = False
        while (found := stream.find(marker, searched)) < 0:
            self._check(ended)
            searched = max(len(stream) - len(marker), 0)
            ended = self.ended
            receive = self.channel.recv if stream is self.stdout else self.channel.recv_stderr
            with suppress(*SSH_ERRORS):
                stream += receive(_READ_BYTES)
            self._drain()
        before = bytes(stream[:found])
        del stream[: found + len(marker)]
        return before

    def read_to_end(self) -> Iterator[bytes]:
        """`stdout` as it comes, for however long. The sender waits while the caller is busy."""
        ended = False
        while self.stdout or not ended:
            if self.stdout:
                yield bytes(self.stdout)
                self.stdout.clear()
            ended = self.ended
            with suppress(*SSH_ERRORS):
                self.stdout += self.channel.recv(_READ_BYTES)
            self._drain()
            del self.stderr[:-_READ_BYTES]

    def unread_text(self) -> str:
        self._drain()
        return (self.stdout[-4000:] + self.stderr[-4000:]).decode(errors="replace")

    def finish(self) -> None:
        """Ends the input, and gives the program a moment to exit and let go of what it holds."""
        with suppress(*SSH_ERRORS):
            self.channel.shutdown_write()
        self.channel.status_event.wait(2)
        self.close()

    def close(self) -> None:
        with suppress(*SSH_ERRORS):
            self.channel.close()

    def _drain(self) -> None:
        with suppress(*SSH_ERRORS):
            if self.channel.recv_ready():
                self.stdout += self.channel.recv(MAX_OUTPUT_BYTES)
            if self.channel.recv_stderr_ready():
                self.stderr += self.channel.recv_stderr(MAX_OUTPUT_BYTES)

    def _check(self, ended: bool) -> None:
        if ended:
            raise ChannelEndedError
        if time.monotonic() > self._deadline:
            raise DeadlinePassedError
        if len(self.stdout) + len(self.stderr) > MAX_OUTPUT_BYTES:
            raise TooMuchOutputError
