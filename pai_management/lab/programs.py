"""Running the host's programs, and finding its processes."""

import os
import signal
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pai_formats.problems import PaiError, Problem

RETRY = "Mend what the output names, then run the command again."
SEARCH_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
PROXY_VARIABLES = ("http_proxy", "https_proxy", "no_proxy")


@dataclass(frozen=True)
class Process:
    pid: int
    uid: int
    arguments: tuple[str, ...]


def run(
    *command: str | Path,
    doing: str,
    stdin: str = "",
    fix: str = RETRY,
    variables: Mapping[str, str] | None = None,
) -> str:
    """The command's output, or a PaiError that says "Could not <doing>"."""
    result = attempt(*command, stdin=stdin, variables=variables)
    if result.returncode:
        detail = last_lines(result.stdout + result.stderr)
        raise PaiError(Problem(f"Could not {doing}.", fix, detail=detail))
    return result.stdout


def attempt(
    *command: str | Path, stdin: str = "", variables: Mapping[str, str] | None = None
) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        command,
        input=stdin,
        capture_output=True,
        errors="replace",
        cwd="/",
        umask=0o022,
        env={"PATH": SEARCH_PATH, "LC_ALL": "C", **proxy_settings(), **(variables or {})},
    )


def proxy_settings() -> dict[str, str]:
    return {name: os.environ[name] for name in PROXY_VARIABLES if name in os.environ}


def last_lines(text: str) -> str:
    return "\n".join(text.splitlines()[-12:])


def wait_until(condition: Callable[[], object], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.1)
    return True


def processes() -> Iterator[Process]:
    """The living ones: a zombie has no arguments."""
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):  # It has just ended.
            if command_line := (folder / "cmdline").read_bytes():
                uid = (folder / "status").read_bytes().partition(b"\nUid:")[2].split()[0]
                arguments = os.fsdecode(command_line).rstrip("\0").split("\0")
                yield Process(int(folder.name), int(uid), tuple(arguments))


def end_processes(is_ours: Callable[[Process], bool]) -> None:
    def kill_remaining() -> list[Process]:
        remaining = list(filter(is_ours, processes()))
        for process in remaining:
            with suppress(ProcessLookupError):
                os.kill(process.pid, signal.SIGKILL)
        return remaining

    if not wait_until(lambda: not kill_remaining(), 30):
        detail = "\n".join(f"{stuck.pid} {stuck.arguments[0]}" for stuck in kill_remaining())
        fix = "They are probably waiting for a disk. Run `paictl lab down` again later."
        raise PaiError(Problem("Some of the lab's processes do not end.", fix, detail=detail))
