"""For tests that need the lab's machines."""

import os
import re
import shutil
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

from pai_management import lab as library
from pai_management.lab import container
from pai_management.lab.model import HOME, IDS
from pai_management.lab.network import IN_LAB_NETWORK
from pai_management.lab.programs import processes
from pai_management.lab.root_image import image_path
from pai_management.progress import Progress

# Counters and the like, which change by themselves.
_RESTLESS_SYSCTLS = re.compile(
    r"fs/(dentry-|file-nr|inode-|aio-nr|quota/)|kernel/(random/|ns_last_pid|pty/nr|perf_event_max_s)"
    r"|net/netfilter/nf_conntrack_count|vm/stat_refresh"
)


@contextmanager
def running_lab(machines=None, systems=(), packages=()):
    """A new lab, removed whatever happens. Somebody's running lab is never taken over."""
    assert library.current_lab() is None, "a lab is up already: run `paictl lab down` first"
    try:
        yield library.up(Progress(), machines, systems, packages)
    finally:
        library.down(Progress())


def reinstall(machine):
    """A new system on an empty disk. It keeps only its address, name and logins."""
    lab, root = library.require_lab(), machine.folder / "root"
    library.stop_machine(machine, Progress())
    logins = ("etc/shadow", "etc/ssh/ssh_host_ed25519_key", "etc/ssh/ssh_host_ed25519_key.pub")
    kept = {root / name: (root / name).read_bytes() for name in logins}
    authorized_key = (root / "root/.ssh/authorized_keys").read_text().strip()
    assert f"{machine.folder}/" not in Path("/proc/self/mounts").read_text()
    subprocess.run(["rm", "-rf", "--one-file-system", root, machine.folder / "fuse"], check=True)
    container.create(lab, machine, image_path(machine.os, lab.packages), authorized_key)
    for path, content in kept.items():
        path.write_bytes(content)
    library.start_machine(machine, Progress())


def run_on(machine, script, *, stdin="", check=True, timeout=120):
    """Runs a shell script as the machine's root."""
    command = library.ssh_command(machine, [script], root=True)
    result = subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=timeout)
    assert not check or result.returncode == 0, f"{machine.name}: {result.stdout}{result.stderr}"
    return result


def in_lab_network(*command):
    """The arguments that run a host's command at `lab.gateway`, which has no route to pods."""
    library.require_lab()
    return [*IN_LAB_NETWORK, *map(str, command)]


def host_snapshot():
    """All that a lab could leave behind. Equal before `lab up` and after `lab down`."""
    return {
        "processes": sorted(
            process.arguments
            for process in processes()
            if process.uid in IDS or _is_lab_helper(process.arguments)
        ),
        "mounts": sorted(Path("/proc/self/mounts").read_text().splitlines()),
        "links": sorted(link.name for link in Path("/sys/class/net").iterdir()),
        "routes": _output("ip", "-4", "route", "show", "table", "all"),
        "firewall": _output("nft", "--stateless", "list", "ruleset") + _legacy_firewall(),
        "cgroups": _cgroups(),
        "sysctls": _sysctls(),
        "ids": [file.read_text() for file in sorted(Path("/etc").glob("sub[ug]id"))],
        "files": HOME.exists(),
    }


def _is_lab_helper(arguments):
    marks = (f"--lxcpath={HOME}", "paictl-lab-forwarder", f"--aptopt={HOME}")
    return any(argument.startswith(marks) for argument in arguments)


def _output(*command):
    if not shutil.which(command[0]):
        return []
    return subprocess.run(command, capture_output=True, text=True).stdout.splitlines()


def _legacy_firewall():
    return [line for line in _output("iptables-legacy-save") if line.startswith("-A")]


def _cgroups():
    """Other programs make and remove cgroups all the time, so only LXC's count."""
    folders = (folder for folder, _, _ in os.walk("/sys/fs/cgroup"))
    return sorted(folder for folder in folders if re.search(r"lxc|paictl|kubepods", folder))


def _sysctls():
    values = {}
    for path in Path("/proc/sys").rglob("*"):
        name = str(path.relative_to("/proc/sys"))
        if not _RESTLESS_SYSCTLS.match(name):
            with suppress(OSError):  # A folder, or write-only.
                values[name] = path.read_bytes()
    return values
