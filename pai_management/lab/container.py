"""One lab machine: an LXC container whose root is nobody on the host."""

import os
import socket
import stat
import uuid
from pathlib import Path

from pai_formats.problems import PaiError, Problem
from pai_management.lab import cgroups
from pai_management.lab.model import IDS_PER_MACHINE, MACHINES, USER, Lab, LabMachine
from pai_management.lab.network import BRIDGE, IN_LAB_NETWORK, network_exists
from pai_management.lab.programs import (
    Process,
    attempt,
    end_processes,
    last_lines,
    processes,
    run,
    wait_until,
)

_BOOT_SECONDS = 120
_USER_ID = 1000


def create(lab: Lab, machine: LabMachine, image: Path, authorized_key: str) -> str:
    """Returns the machine's public host key."""
    root = machine.folder / "root"
    root.mkdir(parents=True)
    os.chown(root, machine.root_id, machine.root_id)
    # No user of the host has any business with the setuid programs in there.
    os.chown(machine.folder, 0, machine.root_id)
    machine.folder.chmod(0o750)
    _unpack(image, root, machine)
    host_key = _personalise(root, machine, authorized_key)
    _make_fuse_device(machine)
    (machine.folder / "config").write_text(lxc_config(lab, machine))
    return host_key


def start(machine: LabMachine) -> None:
    """Returns at once. LXC's monitor outlives this process, and sees a `reboot` through."""
    cgroups.note_new_cgroups(machine.container)
    run(
        *("setsid", "--fork", "sh", "-c", 'exec "$@" </dev/null >"$0" 2>&1', _console(machine)),
        *cgroups.delegated_scope(machine.container),
        # LXC's own daemon mode would leave a second process in the scope while it is subdivided.
        *_lxc("lxc-start", machine),
        "--foreground",
        doing=f"start {machine.name}",
    )


def wait_until_ready(machine: LabMachine) -> None:
    def has_monitor() -> bool:
        return any(_is_monitor(process, machine) for process in processes())

    if wait_until(has_monitor, 10):
        wait_until(lambda: _answers_ssh(machine) or not has_monitor(), _BOOT_SECONDS)
    if not _answers_ssh(machine):
        fix = "The lab needs user namespaces and cgroups it may subdivide, as any Linux VM has."
        detail = last_lines(_console(machine).read_text(errors="replace"))
        raise PaiError(Problem("It did not boot.", fix, where=machine.name, detail=detail))
    _check_confinement(machine)


def set_password(machine: LabMachine, password: str) -> None:
    attach = _lxc("lxc-attach", machine)
    run(*attach, "--", "chpasswd", stdin=f"{USER}:{password}\n", doing="set the lab's password")


def stop(machine: LabMachine) -> None:
    """Like pulling the plug. An orderly shutdown would wait long for the pods."""

    def is_its(process: Process) -> bool:
        return process.uid in machine.ids or _is_monitor(process, machine)

    if network_exists() and any(map(is_its, processes())):
        attempt("timeout", "20", *_lxc("lxc-stop", machine), "--kill")
        wait_until(lambda: not any(map(is_its, processes())), 5)
    cgroups.thaw(machine.container)
    end_processes(is_its)  # Only a crash leaves any.
    cgroups.remove_cgroups(machine.container)


def is_running(machine: LabMachine) -> bool:
    return any(process.uid in machine.ids for process in processes())


def lxc_config(lab: Lab, machine: LabMachine) -> str:
    return f"""\
lxc.include = /usr/share/lxc/config/common.conf
lxc.include = /usr/share/lxc/config/userns.conf
lxc.idmap = u 0 {machine.root_id} {IDS_PER_MACHINE}
lxc.idmap = g 0 {machine.root_id} {IDS_PER_MACHINE}
lxc.uts.name = {machine.name}
lxc.rootfs.path = dir:{machine.folder}/root
lxc.cgroup.relative = 1
lxc.tty.max = 0
# The user namespace confines the machine. LXC's AppArmor profiles would forbid pods' mounts.
lxc.apparmor.profile = unconfined
lxc.mount.auto = proc:rw sys:rw cgroup:rw:force
# Pods may mount a proc and a sys of their own only where an uncovered one is in sight.
lxc.mount.entry = proc dev/.lxc/proc proc create=dir,optional 0 0
lxc.mount.entry = sys dev/.lxc/sys sysfs create=dir,optional 0 0
lxc.mount.entry = {machine.folder}/fuse dev/fuse none bind,create=file,optional 0 0
lxc.net.0.type = veth
lxc.net.0.name = eth0
lxc.net.0.flags = up
lxc.net.0.hwaddr = 02:70:61:69:00:{machine.number:02x}
lxc.net.0.ipv4.address = {machine.address}/{lab.network.prefixlen}
lxc.net.0.ipv4.gateway = {lab.gateway}
lxc.net.0.veth.pair = {machine.name}
# LXC would look for the bridge in the host's /sys. It runs this at every boot, with arguments.
lxc.net.0.script.up = sh -c 'ip link set dev {machine.name} master {BRIDGE}'
"""


def generate_key(path: Path) -> str:
    """Returns the public half."""
    run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", path, doing="make a key")
    return path.with_suffix(".pub").read_text().strip()


def _unpack(image: Path, root: Path, machine: LabMachine) -> None:
    """Inside a user namespace like the machine's, so that every owner lands shifted."""
    run(
        *("sh", "-c", 'exec "$@" <"$0"', image),
        *("lxc-usernsexec", "-m", f"b:0:{machine.root_id}:{IDS_PER_MACHINE}", "--"),
        *("tar", "--extract", "--numeric-owner", "--exclude=./dev/*", f"--directory={root}"),
        "--exclude=./etc/init.d/*",  # With their links gone, they would fail `systemctl enable`.
        doing=f"unpack {image}",
        fix=f"Check the free space in {MACHINES}. If there is enough, delete {image}.",
    )


def _personalise(root: Path, machine: LabMachine, authorized_key: str) -> str:
    (root / "etc/hostname").write_text(f"{machine.name}\n")
    (root / "etc/machine-id").write_text(f"{uuid.uuid4().hex}\n")
    (root / "etc/hosts").write_text(f"127.0.0.1 localhost\n127.0.1.1 {machine.name}\n")
    host_key = root / "etc/ssh/ssh_host_ed25519_key"
    public_key = generate_key(host_key)
    owners = {root / "etc/hosts": 0, host_key: 0, host_key.with_suffix(".pub"): 0}
    for home, owner in (("root", 0), (f"home/{USER}", _USER_ID)):
        keys = root / home / ".ssh/authorized_keys"
        keys.parent.mkdir(mode=0o700, exist_ok=True)
        keys.write_text(f"{authorized_key}\n")
        owners |= {keys.parent: owner, keys: owner}
    for path, owner in owners.items():
        os.chown(path, machine.ids[owner], machine.ids[owner])
    return public_key


def _make_fuse_device(machine: LabMachine) -> None:
    """The host's own /dev/fuse may be for its root alone."""
    device = machine.folder / "fuse"
    os.mknod(device, stat.S_IFCHR | 0o600, os.makedev(10, 229))
    os.chown(device, machine.root_id, machine.root_id)


def _check_confinement(machine: LabMachine) -> None:
    """With the host's real root, kubelet would rewrite the host's kernel settings."""
    script = "cat /proc/self/uid_map; if test -w /proc/sys/kernel/panic; then echo writable; fi"
    seen = run(*_lxc("lxc-attach", machine), "--", "sh", "-c", script, doing="check the id map")
    if seen.split() != ["0", str(machine.root_id), str(IDS_PER_MACHINE)]:
        stop(machine)
        cause = "Its root has power over this host, so it was stopped."
        raise PaiError(Problem(cause, "Run the lab in a Linux VM.", machine.name, detail=seen))


def _answers_ssh(machine: LabMachine) -> bool:
    try:
        with socket.create_connection((machine.address, 22), timeout=2) as connection:
            return connection.recv(4) == b"SSH-"
    except OSError:
        return False


def _lxc(program: str, machine: LabMachine) -> tuple[str, ...]:
    # LXC's control socket belongs to the network namespace: from outside, all looks stopped.
    return (*IN_LAB_NETWORK, program, f"--lxcpath={MACHINES}", f"--name={machine.container}")


def _is_monitor(process: Process, machine: LabMachine) -> bool:
    command = _lxc("lxc-start", machine)[len(IN_LAB_NETWORK) :]
    return process.uid == 0 and process.arguments[: len(command)] == command


def _console(machine: LabMachine) -> Path:
    return machine.folder / "console.log"
