"""What a lab is, and where it lives. Any user may read all of this."""

import json
import socket
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from ipaddress import IPv4Network
from pathlib import Path

from pai_formats.problems import PaiError, Problem
from pai_management.local_files import write_atomically

CLUSTER_ID = "lab"
USER = "lab"
MAX_MACHINES = 16
DEFAULT_OS = "debian-12"
DEBIAN_SUITES = {"debian-12": "bookworm", "debian-13": "trixie"}

# Not under a home folder, because a machine's root is a stranger to the host and must get through.
HOME = Path("/var/lib/paictl-lab")
CACHE = Path("/var/cache/paictl-lab")
MACHINES = HOME / "machines"
RECORD = HOME / "lab.json"
# Belongs to the user who started the lab.
LOGIN = HOME / "login"
QUICK_START = LOGIN / "quick-start.yaml"
KNOWN_HOSTS = LOGIN / "known_hosts"
SSH_KEY = LOGIN / "id_ed25519"

HOST_LINK = "paictl-lab"
# The lab takes the first of these that the host does not route.
RANGES = tuple(
    map(IPv4Network, ("10.213.0.0/24", "172.29.213.0/24", "192.168.213.0/24", "198.18.213.0/24"))
)

# Above what useradd, LXD and systemd-nspawn hand out. Each machine has ids of its own, so that
# the kernel's per-user quotas, such as that on keys, count for each machine apart.
IDS_PER_MACHINE = 65_536
IDS = range(0x7100_0000, 0x7100_0000 + MAX_MACHINES * IDS_PER_MACHINE)

_RECORD_VERSION = 1


@dataclass(frozen=True)
class LabMachine:
    number: int
    address: str
    os: str

    @property
    def name(self) -> str:
        return f"lab-{self.number}"

    @property
    def container(self) -> str:
        """LXC's name for it, which also shows in the host's cgroups."""
        return f"paictl-{self.name}"

    @property
    def folder(self) -> Path:
        return MACHINES / self.container

    @property
    def ids(self) -> range:
        """The host's user and group ids for this machine's 0, 1, 2 and so on."""
        return IDS[(self.number - 1) * IDS_PER_MACHINE :][:IDS_PER_MACHINE]

    @property
    def root_id(self) -> int:
        return self.ids[0]


@dataclass(frozen=True)
class Lab:
    network: IPv4Network
    machines: tuple[LabMachine, ...]
    packages: tuple[str, ...]

    @property
    def gateway(self) -> str:
        """The machines' default route, which forwards nothing."""
        return str(self.network[1])

    @property
    def host_address(self) -> str:
        return str(self.network[254])

    @property
    def quick_start(self) -> Path:
        return QUICK_START

    def machine(self, wanted: str) -> LabMachine:
        """By name, number or address."""
        for machine in self.machines:
            if wanted in (machine.name, str(machine.number), machine.address):
                return machine
        names = ", ".join(machine.name for machine in self.machines)
        raise PaiError(Problem(f"The lab has no machine {wanted!r}.", f"Name one of {names}."))


def plan_lab(network: IPv4Network, systems: Sequence[str], packages: Sequence[str]) -> Lab:
    machines = (
        LabMachine(number, str(network[10 + number]), system)
        for number, system in enumerate(systems, start=1)
    )
    return Lab(network, tuple(machines), tuple(packages))


def current_lab() -> Lab | None:
    """The lab, if it was started to the end and its network is still there."""
    try:
        socket.if_nametoindex(HOST_LINK)
        record = json.loads(RECORD.read_text())
    except (OSError, ValueError):
        return None
    machines = tuple(LabMachine(**machine) for machine in record["machines"])
    return Lab(IPv4Network(record["network"]), machines, tuple(record["packages"]))


def require_lab() -> Lab:
    if lab := current_lab():
        return lab
    raise PaiError(Problem("The lab is down.", "Start it with `paictl lab up`."))


def record_lab(lab: Lab) -> None:
    record = {"version": _RECORD_VERSION, **asdict(lab)}
    write_atomically(RECORD, json.dumps(record, indent=2, default=str), mode=0o644)
