"""What the lab needs of the host: some programs, and a range of user ids."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pai_formats.problems import PaiError, Problem
from pai_management.lab.model import IDS
from pai_management.lab.programs import SEARCH_PATH, attempt, run
from pai_management.lab.root_image import KEYRING
from pai_management.local_files import write_atomically
from pai_management.progress import Progress

_PACKAGE_OF_PROGRAM = {
    "lxc-start": "lxc",
    "newuidmap": "uidmap",
    "mmdebstrap": "mmdebstrap",
    "ip": "iproute2",
    "ssh-keygen": "openssh-client",
    "nsenter": "util-linux",
    "setpriv": "util-linux",
}
_LXC_NET_DEFAULTS = Path("/etc/default/lxc-net")
_ID_FILES = (Path("/etc/subuid"), Path("/etc/subgid"))
_ACCOUNTS_LOCK = Path("/etc/.pwd.lock")
_OUR_IDS = f"root:{IDS.start}:{len(IDS)}"


def install_missing_programs(progress: Progress) -> None:
    packages = {package for name, package in _PACKAGE_OF_PROGRAM.items() if not _has(name)}
    if not KEYRING.exists():
        packages.add("debian-archive-keyring")
    if not packages:
        return
    names = ", ".join(sorted(packages))
    if not _has("apt-get"):
        fix = "Install your system's packages for them, or use a Debian or Ubuntu VM."
        raise PaiError(Problem(f"The lab needs {names}, which this host lacks.", fix))
    with progress.step(f"Install {names}"):
        if "lxc" in packages and not _LXC_NET_DEFAULTS.exists():
            # Or else the package would start a bridge, a DHCP server and NAT on the host.
            _LXC_NET_DEFAULTS.write_text('USE_LXC_BRIDGE="false"\n')
        _install(sorted(packages))


def reserve_ids() -> None:
    """LXC maps only ids that root has been given, even for root."""
    for file in _ID_FILES:
        with _editing(file) as lines:
            if taken := next(filter(overlaps_our_ids, lines), None):
                cause = f"The lab's ids, {IDS[0]} to {IDS[-1]}, are given away by {taken}."
                raise PaiError(Problem(cause, "Shorten that range, or use a VM.", where=str(file)))
            lines.append(_OUR_IDS)


def release_ids() -> None:
    for file in _ID_FILES:
        with _editing(file) as lines:
            lines[:] = [line for line in lines if line != _OUR_IDS]


def overlaps_our_ids(line: str) -> bool:
    try:
        start, count = map(int, line.split(":")[1:])
    except ValueError:
        return False
    return start < IDS.stop and start + count > IDS.start


@contextmanager
def _editing(file: Path) -> Iterator[list[str]]:
    """Not usermod, which takes no range from a user who has processes, as root always has."""
    with _ACCOUNTS_LOCK.open("a") as lock:
        os.lockf(lock.fileno(), os.F_LOCK, 0)
        before = file.read_text().splitlines() if file.exists() else []
        lines = before.copy()
        yield lines
        if lines != before:
            write_atomically(file, "".join(f"{line}\n" for line in lines), mode=0o644)


def _has(program: str) -> bool:
    return shutil.which(program, path=SEARCH_PATH) is not None


def _install(packages: list[str]) -> None:
    apt = ("apt-get", "-o", "DPkg::Lock::Timeout=120", "-o", "DPkg::Options::=--force-confold")
    fix = f"Install them yourself (`sudo apt-get install {' '.join(packages)}`), then try again."
    # One broken source fails the update, yet the others may have all that is needed.
    attempt(*apt, "update")
    run(
        *(*apt, "install", "--yes", "--no-install-recommends", *packages),
        variables={"DEBIAN_FRONTEND": "noninteractive"},
        doing="install what the lab needs",
        fix=fix,
    )
