"""This process's standard streams, joined to those of a command in a task."""

import asyncio
import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager, nullcontext, suppress

from pai_client import frames
from pai_client.entering import Entrance, Source
from pai_client.frames import Size

_DEFAULT_SIZE = Size(80, 24)


def is_terminal() -> bool:
    return sys.platform != "win32" and os.isatty(0) and os.isatty(1)


def run_in_task(entrance: Entrance, command: Sequence[str], with_terminal: bool) -> int:
    is_raw = with_terminal and is_terminal()
    terminal = (os.environ.get("TERM", "xterm"), _size()) if with_terminal else None
    with _raw_mode() if is_raw else nullcontext():
        return asyncio.run(entrance.execute(command, read_input(is_raw), write_output, terminal))


async def read_input(with_resizes: bool = False) -> Source:
    loop = asyncio.get_running_loop()
    arrivals: asyncio.Queue[bytes] = asyncio.Queue(maxsize=4)

    def deliver(frame: bytes) -> Future[None]:
        return asyncio.run_coroutine_threadsafe(arrivals.put(frame), loop)

    def read() -> None:
        with suppress(RuntimeError, CancelledError):  # The command ended first.
            with suppress(OSError):
                while block := os.read(0, frames.BLOCK_BYTES):
                    deliver(frames.STDIN + block).result()
            deliver(frames.END_OF_INPUT)

    # A thread, for the event loop cannot wait on a file. A daemon, for a read cannot be cancelled.
    threading.Thread(target=read, daemon=True).start()
    if with_resizes:
        loop.add_signal_handler(signal.SIGWINCH, lambda: deliver(frames.resize(_size())))
    while True:
        yield await arrivals.get()


async def write_output(stream: bytes, data: bytes) -> None:
    file = (sys.stdout if stream == frames.STDOUT else sys.stderr).buffer

    def write() -> None:
        file.write(data)
        file.flush()

    await asyncio.to_thread(write)


def _size() -> Size:
    return Size(*os.get_terminal_size(1)) if os.isatty(1) else _DEFAULT_SIZE


@contextmanager
def _raw_mode() -> Iterator[None]:
    """Every key goes to the task, Ctrl-C too."""
    import termios  # Windows has neither.
    import tty

    before = termios.tcgetattr(0)
    tty.setraw(0, termios.TCSADRAIN)
    try:
        yield
    finally:
        termios.tcsetattr(0, termios.TCSADRAIN, before)
