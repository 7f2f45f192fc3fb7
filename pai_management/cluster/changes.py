"""What a step may ask for. Steps only describe changes, so a dry run cannot make one."""

import difflib
import hashlib
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

from pai_management.bundle import DIRECT, HostFile, Image, Inventory, Relay, send_files, send_images
from pai_management.cluster.facts import Facts
from pai_management.cluster.managed_files import APPLIED, unit_file
from pai_management.progress import Progress
from pai_management.remote import Connection


class Change(Protocol):
    @property
    def summary(self) -> str:
        """Reads on after "would", such as "start containerd"."""

    def apply(self, connection: Connection, progress: Progress) -> None: ...


@dataclass(frozen=True)
class WriteFile:
    path: str
    content: str = field(repr=False)
    mode: int = 0o644

    @property
    def summary(self) -> str:
        return f"write {self.path}"

    def apply(self, connection: Connection, progress: Progress) -> None:
        connection.put(self.path, self.content.encode(), self.mode)

    def diff(self, connection: Connection) -> str:
        if not self.mode & 0o004:
            return "(not shown: it may hold a secret)"
        old = connection.run(f"cat {shlex.quote(self.path)}", check=False).stdout
        lines = difflib.unified_diff(old.splitlines(), self.content.splitlines(), lineterm="")
        return "\n".join(list(lines)[2:])


@dataclass(frozen=True)
class Run:
    summary: str
    script: str = field(repr=False)
    fix: str
    timeout: int = 120

    def apply(self, connection: Connection, progress: Progress) -> None:
        result = connection.run(self.script, timeout=self.timeout, check=False, doing=self.summary)
        if result.exit_code:
            raise connection.failure(f"Could not {self.summary}.", self.fix, result.stderr)


@dataclass(frozen=True)
class SendFiles:
    files: Sequence[HostFile]
    relay: Relay = DIRECT

    @property
    def summary(self) -> str:
        return "install " + ", ".join(file.destination.rpartition("/")[2] for file in self.files)

    def apply(self, connection: Connection, progress: Progress) -> None:
        send_files(connection, self.files, progress, self.relay)


@dataclass(frozen=True)
class SendImages:
    images: Sequence[Image]
    inventory: Inventory
    relay: Relay = DIRECT

    @property
    def summary(self) -> str:
        return "import " + ", ".join(image.reference for image in self.images)

    def apply(self, connection: Connection, progress: Progress) -> None:
        send_images(connection, self.images, self.inventory, progress, self.relay)


def relayed(change: Change, relay: Relay) -> Change:
    """The same change, with whatever it sends taken from other machines where they have it."""
    return replace(change, relay=relay) if isinstance(change, SendFiles | SendImages) else change


def outdated(facts: Facts, *files: WriteFile) -> Iterator[WriteFile]:
    return (f for f in files if facts.file_digests.get(f.path) != fingerprint(f.content))


def fingerprint(*inputs: str) -> str:
    return hashlib.sha256("\0".join(inputs).encode()).hexdigest()


def record(work: str, inputs_fingerprint: str) -> str:
    """Shell lines for the end of a script, so that an interrupted run does the work again."""
    return f"\nmkdir -p {APPLIED}\necho {inputs_fingerprint} > {APPLIED}/{work}\n"


def running_unit(
    facts: Facts, unit: str, definition: str, *settings: WriteFile, programs: Sequence[str] = ()
) -> Iterator[Change]:
    """Keeps a unit running with these settings and programs, restarting it only if one changed."""
    files = (WriteFile(unit_file(unit), definition), *settings)
    yield from outdated(facts, *files)

    inputs = fingerprint(*(file.content for file in files), *programs)
    is_running = unit in facts.active_units and unit in facts.enabled_units
    if is_running and facts.applied.get(unit) == inputs:
        return
    # A reload can take their devices away from running GPU jobs, so it is never done idly.
    script = f"""
        if [ "$(systemctl show --value -p NeedDaemonReload {unit})" = yes ]; then
            systemctl daemon-reload
        fi
        systemctl --quiet --no-reload enable {unit}
        systemctl restart {unit} || {{ journalctl -u {unit} -n 15 -o cat >&2; exit 1; }}
    """
    yield Run(
        f"{'restart' if unit in facts.active_units else 'start'} {unit}",
        script + record(unit, inputs),
        fix=f"Read `journalctl -u {unit}` on the machine, mend the cause, and run this again.",
    )
