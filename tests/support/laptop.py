"""A researcher's own computer, with the real `pai`, `ssh` and a terminal."""

import os
import pty
import re
import select
import signal
import subprocess
import sys
import termios
import time
from contextlib import contextmanager, suppress
from pathlib import Path

PAI = Path(sys.executable).with_name("pai")


class Laptop:
    def __init__(self, home, **variables):
        home.mkdir(exist_ok=True)
        self.home = home
        self.variables = {
            "HOME": str(home),
            "PATH": os.environ["PATH"],
            "TERM": "xterm",
        } | variables

    def run(self, *command, stdin=b"", check=True):
        """`out` and `err` are its streams as text."""
        done = subprocess.run(
            list(map(str, command)),
            env=self.variables,
            cwd=self.home,
            input=stdin,
            capture_output=True,
            timeout=180,
        )
        done.out, done.err = done.stdout.decode(errors="replace"), done.stderr.decode()
        assert "Traceback" not in done.err and (done.returncode == 0 or not check), done.err
        return done

    def pai(self, *arguments, **options):
        return self.run(PAI, *arguments, **options)

    def ssh_options(self):
        """ssh finds its files by the account's home, and not by HOME."""
        config, known_hosts = self.home / "ssh_config", self.home / "known_hosts"
        if not config.exists():
            config.write_text(f"{self.pai('ssh', '--config').out}UserKnownHostsFile {known_hosts}")
        return ["-F", str(config)]

    def ssh(self, *arguments, **options):
        return self.run("ssh", *self.ssh_options(), *arguments, **options)

    @contextmanager
    def terminal(self, *command):
        master, inner = pty.openpty()
        termios.tcsetwinsize(master, (30, 100))
        process = subprocess.Popen(
            ["setsid", "--ctty", *map(str, command)],
            env=self.variables,
            cwd=self.home,
            **dict.fromkeys(("stdin", "stdout", "stderr"), inner),
        )
        os.close(inner)
        terminal = Terminal(master, process)
        try:
            yield terminal
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            os.close(master)
        assert "Traceback" not in terminal.screen, terminal.screen


class Terminal:
    def __init__(self, master, process):
        self.master, self.process = master, process
        self.screen, self._seen = "", 0

    def type(self, text):
        os.write(self.master, text.encode())

    def resize(self, rows, columns):
        termios.tcsetwinsize(self.master, (rows, columns))

    def shows(self, pattern):
        """Waits for it, after the last match."""
        deadline = time.monotonic() + 180
        while not (found := re.compile(pattern).search(self.screen, self._seen)):
            assert time.monotonic() < deadline and self._read(), f"no {pattern} in {self.screen}"
        self._seen = found.end()
        return found

    def exit_status(self):
        deadline = time.monotonic() + 180
        while self._read():
            assert time.monotonic() < deadline, self.screen
        return self.process.wait()

    def _read(self):
        """False once the command has ended."""
        try:
            if select.select([self.master], [], [], 1)[0]:
                self.screen += os.read(self.master, 2**16).decode(errors="replace")
        except OSError:
            return False
        return True
