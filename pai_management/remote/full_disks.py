"""Whether a command failed for lack of space. Programs often blame something else."""

import re

from pai_management.machine_paths import BLOBS, CONTAINERD_ROOT, INSTALL_ROOT, STATE

_FOLDERS = (
    *("/etc", "/run", "/tmp", "/var/lib", "/var/lib/etcd", "/var/lib/kubelet", "/var/log"),
    *(INSTALL_ROOT, STATE, BLOBS, CONTAINERD_ROOT),
)
LIST_DISKS = f"df -k --output=avail,target {' '.join(_FOLDERS)} 2>/dev/null || true"

_FULL_KIB = 1024
# inotify has the same words for running out of watches.
_NO_SPACE = re.compile(r"(?im)^(?!.*inotify).*(no space left on device|disk quota exceeded)")
_AGAIN = "and run the command again. It goes on from where it stopped."


def blame_full_disk(cause: str, fix: str, errors: str, disks: str) -> tuple[str, str]:
    """The cause and the fix, amended if need be. `disks` is what LIST_DISKS printed."""
    listed = re.findall(r"(?m)^ *(\d+) (.+)$", disks)
    free_kib = {mount: int(free) for free, mount in listed}
    if full := [mount for mount, free in free_kib.items() if free < _FULL_KIB]:
        return f"{cause} The disk at {' and '.join(full)} is full.", f"Make room there, {_AGAIN}"
    if _NO_SPACE.search(errors):
        # The file that did not fit is gone again, so only the amounts can point to the disk.
        amounts = ", ".join(f"{free >> 10} MiB at {mount}" for mount, free in free_kib.items())
        free_now = f" Free now: {amounts}." if amounts else ""
        return f"{cause} A disk is full.{free_now}", f"Make room on it, {_AGAIN}"
    return cause, fix
