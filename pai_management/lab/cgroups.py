"""The cgroups that LXC makes below the caller's, and leaves behind when it is killed."""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from pai_formats.problems import PaiError, Problem
from pai_management.lab.model import HOME
from pai_management.lab.programs import wait_until

_LEDGER = HOME / "cgroups"
# Where LXC's monitor steps aside to. Each `reboot` of a machine starts from there, one level down.
_PIVOT = "lxc.pivot"


def delegated_scope(container: str) -> tuple[str, ...]:
    """A command prefix. On cgroup v2 a group with other processes in it cannot be subdivided."""
    if not (Path("/sys/fs/cgroup/cgroup.controllers").exists() and _host_runs_systemd()):
        return ()
    options = ("--scope", "--quiet", "--collect", "--property=Delegate=yes")
    return ("systemd-run", *options, f"--description={container}")


def note_new_cgroups(container: str) -> None:
    """Written down before LXC makes them, since whoever stops the lab may be in another group."""
    mounts, memberships = (Path("/proc/self", name).read_text() for name in ("mounts", "cgroup"))
    groups = [
        parent / name
        for own in own_cgroups(mounts, memberships)
        for parent in (own, own / _PIVOT)
        for name in (f"lxc.payload.{container}", f"lxc.monitor.{container}", _PIVOT)
    ]
    with _LEDGER.open("a") as ledger:
        ledger.writelines(f"{group}\n" for group in groups if not group.exists())


def thaw(container: str) -> None:
    """runc freezes a group to set it up. On cgroup v1, what it leaves frozen cannot be killed."""
    for group in _groups_of(container):
        for folder, _, files in os.walk(group):
            if "freezer.state" in files:
                with suppress(OSError):  # Gone meanwhile.
                    Path(folder, "freezer.state").write_text("THAWED")


def remove_cgroups(container: str) -> None:
    for group in _groups_of(container):
        _remove_tree(group)


def remove_pivot_cgroups() -> None:
    for group in sorted(_noted_and_nested(), reverse=True):
        if group.name == _PIVOT:
            with suppress(OSError):  # Gone already, or another LXC is passing through it.
                group.rmdir()


def own_cgroups(mounts: str, memberships: str) -> Iterator[Path]:
    """This process's folder in each mounted hierarchy."""
    for mount in mounts.splitlines():
        _, point, kind, options, *_ = mount.split()
        for membership in memberships.splitlines():
            _, controllers, path = membership.split(":", 2)
            in_v1 = kind == "cgroup" and set(controllers.split(",")) <= set(options.split(","))
            if in_v1 or (kind == "cgroup2" and not controllers):
                yield Path(point + path)


def _host_runs_systemd() -> bool:
    return Path("/run/systemd/system").is_dir()


def _groups_of(container: str) -> list[Path]:
    return [group for group in _noted_and_nested() if group.name.endswith(f".{container}")]


def _noted_and_nested() -> set[Path]:
    groups = set(map(Path, _LEDGER.read_text().splitlines())) if _LEDGER.exists() else set()
    for pivot in [group for group in groups if group.name == _PIVOT]:
        while pivot.is_dir():
            groups.update(pivot.glob("lxc.*"))
            pivot /= _PIVOT
    return groups


def _remove_tree(group: Path) -> None:
    def try_to_remove() -> bool:
        for folder, _, _ in os.walk(group, topdown=False):
            with suppress(OSError):
                Path(folder).rmdir()
        return not group.exists()

    # A killed process holds its cgroup until the kernel has finished with it.
    if not wait_until(try_to_remove, 30):
        fix = "Run `paictl lab down` again once the processes in it have ended."
        raise PaiError(Problem("This cgroup is still in use.", fix, where=str(group)))
