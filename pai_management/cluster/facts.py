"""What one machine is like right now. One round trip reads it; everything else decides from it."""

from collections.abc import Mapping
from dataclasses import dataclass
from ipaddress import IPv4Interface, IPv4Network

from pai_management.bundle import Inventory
from pai_management.cluster.managed_files import KUBEADM_UNFINISHED, PROMOTION_UNFINISHED
from pai_management.cluster.membership import Membership
from pai_management.cluster.nodes import Node
from pai_management.config.model import Gpus

KUBELET_KUBECONFIG = "/etc/kubernetes/kubelet.conf"
CLUSTER_CA = "/etc/kubernetes/pki/ca.crt"
MANIFESTS = "/etc/kubernetes/manifests"


@dataclass(frozen=True)
class System:
    id: str
    like: tuple[str, ...]
    version: str
    title: str

    @property
    def label(self) -> str:
        """As OpenPAI wrote it in a machine-sku, such as ubuntu22.04."""
        return f"{self.id}{self.version}"


@dataclass(frozen=True)
class Disk:
    mount: str
    used_mib: int
    free_mib: int

    @property
    def size_mib(self) -> int:
        return self.used_mib + self.free_mib


@dataclass(frozen=True)
class Address:
    link: str
    interface: IPv4Interface


@dataclass(frozen=True)
class Route:
    network: IPv4Network
    link: str
    through_gateway: bool
    protocol: str


@dataclass(frozen=True)
class Listener:
    protocol: str
    port: int
    program: str


@dataclass(frozen=True)
class Facts:
    hostname: str
    architecture: str
    system: System
    machine_id: str
    product_uuid: str
    is_container: bool
    in_user_namespace: bool
    cgroup_version: int
    clock_offset: float
    """Seconds ahead of the dev-box, at the least: the round trip's time is given the benefit."""

    cores: int
    memory_mib: int
    disk: Disk
    gpus: Gpus | None

    addresses: tuple[Address, ...]
    link_mtus: Mapping[str, int]
    routes: tuple[Route, ...]
    listeners: tuple[Listener, ...]
    resolver_file: str | None
    """The file that names real name servers; a loopback stub would make the cluster's DNS loop."""
    name_servers: tuple[str, ...]
    firewall: str | None
    sysctls: Mapping[str, str]

    active_swap: tuple[str, ...]
    fstab: str
    programs: frozenset[str]
    paths: frozenset[str]
    file_digests: Mapping[str, str]
    active_units: frozenset[str]
    enabled_units: frozenset[str]

    applied: Mapping[str, str]
    """For each piece of work that was finished here, a fingerprint of what went into it."""
    membership: Membership | None
    inventory: Inventory
    nodes: Mapping[str, Node] | None
    """On the master, the cluster's nodes by name. None if no API server answered."""
    fstab_mode: int = 0o644
    resolver_has_stub: bool = False
    """Whether `resolver_file` names a loopback server too."""
    has_nvidia_driver: bool = False

    def link_of(self, address: str) -> Address | None:
        return next((own for own in self.addresses if str(own.interface.ip) == address), None)


def has_joined(facts: Facts) -> bool:
    return KUBELET_KUBECONFIG in facts.paths and KUBEADM_UNFINISHED not in facts.paths


def has_control_plane(facts: Facts) -> bool:
    manifests = {f"{MANIFESTS}/etcd.yaml", f"{MANIFESTS}/kube-apiserver.yaml"}
    is_finished = has_joined(facts) and PROMOTION_UNFINISHED not in facts.paths
    return is_finished and not manifests.isdisjoint(facts.paths)
