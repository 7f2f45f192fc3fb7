"""What can be run in a task, as the arguments of Kubernetes' exec."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from uuid import uuid4

from pai_client.frames import Size
from pai_platform.jobs.manifests import BUSYBOX, ROOT, WORK


@dataclass(frozen=True)
class Terminal:
    kind: str
    size: Size


@dataclass(frozen=True)
class Command:
    arguments: Sequence[str]
    has_terminal: bool = False
    hang_up: "Command | None" = None
    """Run if the user vanishes. Kubernetes would leave the command running."""


def program(arguments: Sequence[str], terminal: Terminal | None = None) -> Command:
    return _entered(["program", *arguments], terminal)


def shell(line: str | None, terminal: Terminal | None) -> Command:
    return _entered(["shell"] if line is None else ["shell", "-c", line], terminal)


def connection(host: str, port: int) -> Command:
    """Its input and output are those of a TCP connection, made from inside the task."""
    return Command([BUSYBOX, "nc", "127.0.0.1" if host == "localhost" else host, str(port)])


def _entered(what: Sequence[str], terminal: Terminal | None) -> Command:
    pid_file = f"{WORK}/entered-{uuid4().hex}.pid"
    screen = [terminal.kind or "dumb", *map(str, terminal.size)] if terminal else ["", "", ""]
    return Command(
        [BUSYBOX, "sh", "-c", _enter_script(), "pai", ROOT, pid_file, *screen, *what],
        has_terminal=terminal is not None,
        hang_up=Command([BUSYBOX, "sh", "-c", 'read -r pid <"$0" && kill -HUP "-$pid"', pid_file]),
    )


@cache
def _enter_script() -> str:
    """Without its comments, for it travels in an address."""
    lines = files(__package__).joinpath("enter.sh").read_text().splitlines()
    return "\n".join(line.strip() for line in lines if line and not line.startswith("#"))
