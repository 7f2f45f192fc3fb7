"""What the rules need to know of Kubernetes' nodes and pods."""

import logging
import re
from dataclasses import dataclass
from enum import Enum, auto
from ipaddress import IPv4Address, IPv4Network
from typing import Any

logger = logging.getLogger(__name__)

Manifest = dict[str, Any]

OPEN_TO_JOBS = "pai/open-to-jobs"
CLUSTER_ONLY = "pai/cluster-only"
SERVICES_NAMESPACE = "pai"
JOBS_NAMESPACE = "pai-jobs"
ATTEMPT_LABELS = ("pai/job", "pai/attempt")
SPARK_LABEL = "pai/spark"
SPARK_WORKERS = "spark"
"""They run users' code, so they count as the tasks of an attempt of this name."""

_PORTS = re.compile(r"([0-9]{1,5})(?:-([0-9]{1,5}))?(?:/(tcp|udp))?")


class Role(Enum):
    TASK = auto()
    SERVICE = auto()
    OTHER = auto()


@dataclass(frozen=True, order=True)
class Ports:
    protocol: str
    first: int
    last: int

    def __str__(self) -> str:
        """As nftables matches them."""
        numbers = self.first if self.first == self.last else f"{self.first}-{self.last}"
        return f"{self.protocol} dport {numbers}"


@dataclass(frozen=True, slots=True)
class Pod:
    uid: str
    node: str
    address: IPv4Address
    role: Role
    attempt: str = ""
    """The same for tasks that may reach each other."""
    on_host_network: bool = False
    open_ports: frozenset[Ports] = frozenset()
    cluster_only_ports: frozenset[Ports] = frozenset()
    is_spark_driver: bool = False


@dataclass(frozen=True, slots=True)
class Machine:
    name: str
    address: IPv4Address
    pod_subnet: IPv4Network
    is_master: bool = False

    @property
    def addresses(self) -> tuple[IPv4Address, ...]:
        """Its own, its end of the tunnel, and its bridge."""
        return self.address, self.pod_subnet[0], self.pod_subnet[1]


def read_machine(node: Manifest) -> Machine | None:
    """None until the node has its addresses."""
    metadata, subnet = node["metadata"], node["spec"].get("podCIDR")
    for entry in node["status"].get("addresses", ()):
        if subnet and entry["type"] == "InternalIP" and "." in entry["address"]:
            is_master = metadata.get("labels", {}).get("pai-master") == "true"
            address = IPv4Address(entry["address"])
            return Machine(metadata["name"], address, IPv4Network(subnet), is_master)
    return None


def read_pod(pod: Manifest) -> Pod | None:
    """None while it has no address. An ended pod still shows one, which another may have by now."""
    metadata, spec, status = pod["metadata"], pod["spec"], pod["status"]
    if "." not in status.get("podIP", "") or status.get("phase") in ("Succeeded", "Failed"):
        return None
    uid, labels = metadata["uid"], metadata.get("labels", {})
    roles = {JOBS_NAMESPACE: Role.TASK, SERVICES_NAMESPACE: Role.SERVICE}
    role = roles.get(metadata["namespace"], Role.OTHER)
    if role is Role.SERVICE and labels.get(SPARK_LABEL) == "worker":
        return Pod(uid, spec["nodeName"], IPv4Address(status["podIP"]), Role.TASK, SPARK_WORKERS)
    is_task = role is Role.TASK
    return Pod(
        uid,
        spec["nodeName"],
        IPv4Address(status["podIP"]),
        role,
        attempt="/".join(labels.get(label, uid) for label in ATTEMPT_LABELS) if is_task else "",
        on_host_network=spec.get("hostNetwork", False),
        open_ports=frozenset() if is_task else _open_ports(metadata),
        cluster_only_ports=frozenset() if is_task else declared_ports(metadata, CLUSTER_ONLY),
        is_spark_driver=is_task and labels.get(SPARK_LABEL) == "driver",
    )


def _open_ports(metadata: Manifest) -> frozenset[Ports]:
    declared = declared_ports(metadata, OPEN_TO_JOBS)
    labels = metadata.get("labels", {})
    if (metadata["namespace"], labels.get("k8s-app")) == ("kube-system", "kube-dns"):
        return declared | {Ports("tcp", 53, 53), Ports("udp", 53, 53)}
    return declared


def declared_ports(metadata: Manifest, annotation: str) -> frozenset[Ports]:
    declared = set()
    for word in metadata.get("annotations", {}).get(annotation, "").replace(",", " ").split():
        if ports := _parse_ports(word):
            declared.add(ports)
        else:
            logger.warning(
                "Pod %s/%s: %r in %s is no port. Write ports like 8020, 53/udp or 9864-9867.",
                *(metadata["namespace"], metadata["name"], word, annotation),
            )
    return frozenset(declared)


def _parse_ports(word: str) -> Ports | None:
    if not (match := _PORTS.fullmatch(word.lower())):
        return None
    first, last = int(match[1]), int(match[2] or match[1])
    return Ports(match[3] or "tcp", first, last) if 0 < first <= last < 2**16 else None
