"""Starting and stopping the lab, as any user who may use sudo."""

import os
import re
from collections.abc import Iterator, Sequence

from pai_formats.problems import PaiError, Problem
from pai_management.lab import lifecycle, model
from pai_management.lab.as_root import as_root
from pai_management.lab.container import is_running
from pai_management.lab.model import DEBIAN_SUITES, DEFAULT_OS, MAX_MACHINES, Lab, LabMachine
from pai_management.progress import Progress

DEFAULT_MACHINES = 3
_DEBIAN_PACKAGE = re.compile(r"[a-z0-9][a-z0-9+.-]*[a-z0-9+]")


def up(
    progress: Progress,
    machines: int | None = None,
    systems: Sequence[str] = (),
    packages: Sequence[str] = (),
) -> Lab:
    """Returns a lab whose machines all run. One that is already up is kept as it is.

    `systems` names one system for all machines, or one for each.
    """
    wanted = check_request(machines, systems, packages)
    lab = model.current_lab()
    if lab:
        progress.note("The lab is already up.")
        has = [machine.os for machine in lab.machines]
        if ((machines or systems) and has != wanted) or not set(packages) <= set(lab.packages):
            cause = "Its machines are not the ones asked for, and were left as they are."
            progress.warn(Problem(cause, "Run `paictl lab down` first, which erases them."))
    if not lab or not all(map(is_running, lab.machines)):
        as_root(lifecycle.up, progress, wanted, sorted(set(packages)), _calling_user())
    return model.require_lab()


def down(progress: Progress) -> None:
    as_root(lifecycle.down, progress)


def stop_machine(machine: LabMachine, progress: Progress) -> None:
    """Like a power cut. Its disk is kept."""
    as_root(lifecycle.stop_machine, progress, machine.name)


def start_machine(machine: LabMachine, progress: Progress) -> None:
    """Returns when its sshd answers."""
    as_root(lifecycle.start_machine, progress, machine.name)


def restart_machine(machine: LabMachine, progress: Progress) -> None:
    stop_machine(machine, progress)
    start_machine(machine, progress)


def check_request(
    machines: int | None, systems: Sequence[str], packages: Sequence[str]
) -> list[str]:
    """Returns each machine's system."""
    if machines is None:
        machines = len(systems) if len(systems) > 1 else DEFAULT_MACHINES
    if problems := list(_problems(machines, systems, packages)):
        raise PaiError(*problems)
    return list(systems) if len(systems) > 1 else list(systems or [DEFAULT_OS]) * machines


def _problems(machines: int, systems: Sequence[str], packages: Sequence[str]) -> Iterator[Problem]:
    if not 1 <= machines <= MAX_MACHINES:
        yield Problem(f"A lab cannot have {machines} machines.", f"Ask for 1 to {MAX_MACHINES}.")
    if len(systems) not in (0, 1, machines):
        cause = f"--os names {len(systems)} systems, but --machines is {machines}."
        yield Problem(cause, "Name one for all machines, or one for each.")
    for system in dict.fromkeys(systems):
        if system not in DEBIAN_SUITES:
            yield Problem(
                f"The lab has no system {system!r}.", f"Use {' or '.join(DEBIAN_SUITES)}."
            )
    for package in packages:
        if not _DEBIAN_PACKAGE.fullmatch(package):
            fix = "Give --package once for each, as in `--package docker.io --package ufw`."
            yield Problem(f"{package!r} is not the name of a Debian package.", fix)


def _calling_user() -> int:
    """After `sudo paictl lab up`, the next commands will be run without sudo."""
    return os.getuid() or int(os.environ.get("SUDO_UID", 0))
