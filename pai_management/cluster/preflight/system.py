"""Is this machine fit to be a node?"""

from collections.abc import Iterator

from pai_formats.problems import Problem
from pai_management.cluster.facts import Facts, System
from pai_management.cluster.preflight.findings import Caution
from pai_management.cluster.survey import Survey
from pai_management.config.model import Machine

_SUPPORTED = "Debian 12 or 13, Ubuntu 22.04 or 24.04, or the RHEL 9 family"
_OLDEST_AND_NEWEST = {"debian": (12, 13), "ubuntu": (22, 24), "rhel": (9, 9)}
_PACKAGES = {
    "ip": "iproute2",
    "ss": "iproute2",
    "bridge": "iproute2",
    "tar": "tar",
    "gzip": "gzip",
    "awk": "gawk",
    "flock": "util-linux",
}
_MASTER_NEEDS = (2, 2560)
_WORKER_NEEDS = (1, 896)
_ROUNDING = 1.25  # A machine never has quite what is written on its box.
_FREE_DISK_MIB = 4096
_FULLEST_DISK_PERCENT = 90


def check_operating_system(survey: Survey, machine: Machine, facts: Facts) -> Iterator[Problem]:
    system = facts.system
    if "/run/systemd/system" not in facts.paths:
        yield Problem("It does not run systemd.", f"Use a machine with {_SUPPORTED}.")
    span, major = _OLDEST_AND_NEWEST.get(_family(system)), system.version.partition(".")[0]
    if span and major.isdigit() and int(major) < span[0]:
        cause = f"{system.title} is too old: Kubernetes' programs need glibc 2.34 or later."
        yield Problem(cause, f"Upgrade it to {_SUPPORTED}.")
    elif not span or not major.isdigit() or int(major) > span[1]:
        cause = f"paictl does not know {system.title}, and will try it all the same."
        yield Caution(cause, f"If that fails, use {_SUPPORTED}.")


def check_architecture(survey: Survey, machine: Machine, facts: Facts) -> Iterator[Problem]:
    hardware = machine.hardware
    if facts.architecture not in ("amd64", "arm64"):
        yield Problem(f"Its processor is {facts.architecture}.", "Use an amd64 or arm64 machine.")
    elif facts.architecture != hardware.architecture:
        yield Problem(
            f"It is {facts.architecture}, but its type {hardware.name} is {hardware.architecture}.",
            f"Give it a machine-sku with `architecture: {facts.architecture}`.",
        )


def check_programs(survey: Survey, machine: Machine, facts: Facts) -> Iterator[Problem]:
    uses_apt = "apt-get" in facts.programs
    if missing := sorted({_PACKAGES[name] for name in _PACKAGES.keys() - facts.programs}):
        packages = " ".join(missing) if uses_apt else " ".join(missing).replace("route2", "route")
        fix = f"Run `sudo {'apt-get' if uses_apt else 'dnf'} install {packages}` on it."
        yield Problem(f"It lacks {packages}.", fix)
    if "iptables" in facts.programs:
        return
    if uses_apt or "dnf" in facts.programs:
        cause = "It lacks iptables, which paictl will install from the machine's package mirror."
        yield Caution(cause, "If it has no mirror, install iptables by hand first.")
    else:
        yield Problem("It lacks iptables.", "Install iptables on it.")


def check_size(survey: Survey, machine: Machine, facts: Facts) -> Iterator[Problem]:
    is_master = "master" in machine.roles
    cores, memory_mib = _MASTER_NEEDS if is_master else _WORKER_NEEDS
    needs = f"a {'master' if is_master else 'worker'} needs {_size(cores, memory_mib)}"
    hardware, real = machine.hardware, _size(facts.cores, facts.memory_mib)
    declared_cores = hardware.cores or facts.cores
    declared_mib = hardware.memory_mib or facts.memory_mib
    says = f"Its machine-sku {hardware.name} says {_size(declared_cores, declared_mib)}"
    correct = f"Correct the machine-sku: the machine has {real}."
    if facts.cores < cores or facts.memory_mib < memory_mib:
        yield Problem(f"It has {real}, but {needs}.", "Use a larger machine.")
    elif declared_cores < cores or declared_mib < memory_mib:
        yield Problem(f"{says}, but {needs}.", correct)
    elif declared_cores > facts.cores or declared_mib > facts.memory_mib * _ROUNDING:
        yield Caution(f"{says}, which is more than it has.", correct)


def check_description(survey: Survey, machine: Machine, facts: Facts) -> Iterator[Problem]:
    """A machine that differs from its type may be the wrong machine, or have lost a disk."""
    hardware, disk_gib = machine.hardware, facts.disk.size_mib // 1024
    says, fix = f"Its machine-sku {hardware.name} says", "Check the machine, or correct the sku."
    if hardware.os and hardware.os != facts.system.label:
        yield Caution(f"{says} {hardware.os}, but it runs {facts.system.label}.", fix)
    if hardware.disk_gib and hardware.disk_gib > disk_gib * _ROUNDING:
        yield Caution(f"{says} {hardware.disk_gib} GiB of disk, but it has {disk_gib}.", fix)


def check_disk(survey: Survey, machine: Machine, facts: Facts) -> Iterator[Problem]:
    disk = facts.disk
    percent = round(100 * disk.used_mib / max(disk.size_mib, 1))
    if disk.free_mib >= _FREE_DISK_MIB and percent <= _FULLEST_DISK_PERCENT:
        return
    # For a member, this run may be what the admin needs in order to recover.
    kind = Caution if facts.membership else Problem
    yield kind(
        f"The disk that holds /var/lib ({disk.mount}) is {percent}% full, with "
        f"{disk.free_mib / 1024:.1f} GiB free. Kubernetes evicts pods from a full disk.",
        f"Bring it to {_FULLEST_DISK_PERCENT}% or less, with {_FREE_DISK_MIB // 1024} GiB free.",
    )


def check_hostname(survey: Survey, machine: Machine, facts: Facts) -> Iterator[Problem]:
    if machine.hostname == machine.address:
        return  # Some of OpenPAI's layouts name machines by address.
    if machine.hostname.partition(".")[0] == facts.hostname.partition(".")[0]:
        return
    # A member keeps its node name whatever it is renamed to.
    kind = Caution if facts.membership else Problem
    yield kind(
        f"The configuration calls it {machine.hostname}, but it calls itself {facts.hostname}.",
        f"Check the address at {machine.login.origin}. If it is right, write "
        f"`hostname: {facts.hostname}` and `nodename: {machine.node_name}` there.",
    )


def _family(system: System) -> str:
    if system.id in _OLDEST_AND_NEWEST:
        return system.id
    # Rebuilds of RHEL share its version numbers. Those of Debian and Ubuntu do not.
    return "rhel" if "rhel" in system.like or system.id == "ol" else system.id


def _size(cores: int, memory_mib: int) -> str:
    return f"{cores} {'core' if cores == 1 else 'cores'} and {memory_mib / 1024:.1f} GiB"
