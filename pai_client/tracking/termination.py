"""Turns SIGTERM into a request, for a script that looks out for one."""

from __future__ import annotations

import os
import signal
import threading


class Termination:
    def __init__(self) -> None:
        self.is_requested = False
        self._process: int | None = None

    def watch(self) -> None:
        """A handler of the script's own is left in place."""
        if self._process is None and _is_main_thread():
            self._process = os.getpid()
            if signal.getsignal(signal.SIGTERM) == signal.SIG_DFL:
                signal.signal(signal.SIGTERM, self._handle)

    def stop_watching(self) -> None:
        if _is_main_thread() and signal.getsignal(signal.SIGTERM) == self._handle:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)

    def _handle(self, *_: object) -> None:
        self.is_requested = True
        # A forked worker inherits this handler, and its pool counts on SIGTERM to end it.
        if os.getpid() != self._process:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            os.kill(os.getpid(), signal.SIGTERM)


def _is_main_thread() -> bool:
    return threading.current_thread() is threading.main_thread()
