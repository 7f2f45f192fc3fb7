"""Trying the network from each machine. It starts no pod, so it works on a sick cluster."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from ipaddress import IPv4Network
from typing import Literal, NamedTuple

from pai_formats.health.diagnosis import container_statuses, is_pod_ready
from pai_management.cluster.facts import Facts
from pai_management.cluster.survey import Survey
from pai_management.cluster.target import CLUSTER_DOMAIN, VXLAN_LINK, has_joined
from pai_management.config import Machine
from pai_management.doctor.reading.objects import Objects, log_folder, node_of
from pai_management.doctor.reading.sections import run_script
from pai_management.machine_paths import API_PORT
from pai_management.remote import Connection

KUBELET_PORT = 10250
_ETCD_PORTS = (2379, 2380)
_DNS_PORT = 53
# With the masters, enough to tell whose fault a dead link is. All pairs would not scale.
_NEIGHBOURS = 2
_MOST_DNS_PODS = 4


class Probe(NamedTuple):
    purpose: Literal["port", "link", "tunnel", "dns-pod", "dns-service", "upstream"]
    address: str
    number: int
    """A port, or a packet's size."""
    peer: str = ""
    """The machine at the other end."""

    @property
    def line(self) -> str:
        return f"{_FUNCTIONS[self.purpose]} {self.address} {self.number}"


_FUNCTIONS = {
    "port": "tcp",
    "link": "packet",
    "tunnel": "packet",
    "dns-pod": "dns",
    "dns-service": "dns",
    "upstream": "upstream",
}


@dataclass(frozen=True)
class Soundings:
    results: Mapping[Probe, int] = field(default_factory=dict)
    """0 for no answer. Otherwise 1, or the size of the largest packet that got through."""
    logs: Mapping[str, str] = field(default_factory=dict)
    """The last lines of the containers here that are not ready, by their log's folder."""


def take_soundings(
    connection: Connection, survey: Survey, objects: Objects | None, machine: Machine
) -> Soundings:
    probes = list(plan_probes(survey, objects, machine))
    pods = [pod for pod in objects.pods if node_of(pod) == machine.node_name] if objects else []
    networked = (pod for pod in pods if is_pod_ready(pod) and not pod["spec"].get("hostNetwork"))
    seen = run_script(
        connection,
        "probes.sh",
        "trying its network",
        probes="\n".join(probe.line for probe in probes),
        dns_name=f"kubernetes.default.svc.{CLUSTER_DOMAIN}",
        own_pod=next((pod["status"].get("podIP", "") for pod in networked), ""),
        logs=" ".join(
            log_folder(pod, container["name"])
            for pod in pods
            for container in container_statuses(pod)
            if not container["ready"]
        ),
    )
    results = dict(line.rsplit(" ", 1) for line in seen["results"].splitlines())
    return Soundings(
        {probe: int(result) for probe in probes if (result := results.get(probe.line))},
        seen.titled("log"),
    )


def plan_probes(survey: Survey, objects: Objects | None, machine: Machine) -> Iterator[Probe]:
    facts = survey.facts[machine]
    for peer in _peers(survey.config.machines, machine):
        if peer not in survey.facts:
            yield Probe("port", peer.address, KUBELET_PORT, peer.node_name)
            yield Probe("link", peer.address, 84, peer.node_name)
        elif has_joined(survey.facts[peer]):
            yield from _between(machine, facts, peer, survey.facts[peer])
    if objects:
        for address, node in list(objects.dns_pods.items())[:_MOST_DNS_PODS]:
            yield Probe("dns-pod", address, _DNS_PORT, node)
        if objects.dns_pods and objects.dns_address:
            yield Probe("dns-service", objects.dns_address, _DNS_PORT)
    # CoreDNS may land on any machine.
    for server in survey.config.kubernetes.upstream_dns or facts.name_servers:
        yield Probe("upstream", server, _DNS_PORT)


def link_mtu(machine: Machine, facts: Facts) -> int | None:
    address = facts.link_of(machine.address)
    return facts.link_mtus.get(address.link) if address else None


def _peers(machines: Sequence[Machine], machine: Machine) -> list[Machine]:
    index = machines.index(machine)
    following = [*machines[index + 1 :], *machines[:index]]
    return [
        peer
        for place, peer in enumerate(following)
        if place < _NEIGHBOURS or peer.is_control_plane or machine.is_control_plane
    ]


def _between(machine: Machine, facts: Facts, peer: Machine, theirs: Facts) -> Iterator[Probe]:
    ports = [API_PORT] if peer.is_control_plane else []
    if machine.is_control_plane:
        ports += [KUBELET_PORT, *_ETCD_PORTS * peer.is_control_plane]
    # That nothing listens is not the network's fault.
    listening = {listener.port for listener in theirs.listeners if listener.protocol == "tcp"}
    for port in sorted(listening.intersection(ports)):
        yield Probe("port", peer.address, port, peer.node_name)

    if (ours := link_mtu(machine, facts)) and (other := link_mtu(peer, theirs)):
        yield Probe("link", peer.address, min(ours, other), peer.node_name)
    tunnel = min(facts.link_mtus.get(VXLAN_LINK, 0), theirs.link_mtus.get(VXLAN_LINK, 0))
    if tunnel and theirs.membership:
        far_end = IPv4Network(theirs.membership.pod_subnet)[0]
        yield Probe("tunnel", str(far_end), tunnel, peer.node_name)
