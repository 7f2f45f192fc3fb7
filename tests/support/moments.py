"""Moments in a run of paictl, told by its progress and never by the clock.

Run as a program, this is paictl, except that it stops itself (SIGSTOP) at one moment:

    python -m tests.support.moments MOMENT_AS_JSON cluster k8s-bootup …
"""

import json
import re
import signal
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass

from pai_management.cli.main import main
from pai_management.lab import require_lab
from pai_management.remote import Connection

STOPPED_WHILE = "stopped while: "


@dataclass(frozen=True)
class Moment:
    """Give `after`, `sending` or `written`. The first two match what an SSH command is doing."""

    name: str
    machine: int
    """Its place among the test's machines."""
    after: str = ""
    """The machine has finished this command, and paictl has not yet acted on the answer."""
    sending: str = ""
    """This command has the first megabytes of its input, or is taking it from another machine."""
    written: str = ""
    """A file that matches this pattern has changed on the machine: for the inside of a command."""

    def __str__(self):
        return self.name


class _Watch:
    _FIRST_BYTES = 5 << 20

    def __init__(self, moment, machine):
        self._moment, self._machine = moment, machine
        self._files_before = self._files()
        self._under_way = []
        self._once = threading.Lock()

    def around(self, run):
        def watched_run(connection, script, **options):
            doing = options.get("doing", "")
            command = f"{connection.name}: {doing or 'an unnamed command'}"
            is_here = bool({self._machine.name, self._machine.address} & _words(connection.name))
            print(f"· {command}", flush=True)
            if is_here and _matches(self._moment.sending, doing):
                options["stdin"] = self._stop_within(options["stdin"])
            self._under_way.append(command)
            try:
                result = run(connection, script, **options)
                if (is_here and _matches(self._moment.after, doing)) or self._is_written():
                    self._stop()
                return result
            finally:
                self._under_way.remove(command)

        return watched_run

    def look_at_files(self):
        while self._moment.written and not self._once.locked():
            if self._under_way and self._is_written():
                self._stop()
            time.sleep(0.05)

    def _stop_within(self, chunks):
        sent = 0
        for chunk in chunks:
            if sent > self._FIRST_BYTES:
                self._stop()
            sent += len(chunk)
            yield chunk
        if not sent:
            self._stop()

    def _is_written(self):
        return bool(self._files() - self._files_before)

    def _files(self):
        """Read from the host's side, which costs the machine nothing."""
        seen, pattern = set(), self._moment.written.lstrip("/")
        with suppress(FileNotFoundError):
            for file in (self._machine.folder / "root").glob(pattern) if pattern else ():
                seen.add((file, file.lstat().st_ctime_ns))
        return seen

    def _stop(self):
        if self._once.acquire(blocking=False):
            print(f"{STOPPED_WHILE}{'; '.join(self._under_way)}", flush=True)
            signal.raise_signal(signal.SIGSTOP)


def _matches(pattern, doing):
    return bool(pattern and re.search(pattern, doing))


def _words(name):
    return set(re.findall(r"[\w.-]+", name))


if __name__ == "__main__":
    fields = json.loads(sys.argv.pop(1))
    watch = _Watch(Moment(**fields["moment"]), require_lab().machine(fields["machine"]))
    Connection.run = watch.around(Connection.run)
    threading.Thread(target=watch.look_at_files, daemon=True).start()
    main()
