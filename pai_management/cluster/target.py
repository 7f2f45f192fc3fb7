"""The cluster that k8s-bootup aims at, worked out from the configuration and the facts."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from ipaddress import IPv4Network

from pai_formats.problems import PaiError, Problem
from pai_management.bundle import Bundle
from pai_management.cluster.facts import Facts
from pai_management.cluster.facts import has_joined as has_joined
from pai_management.cluster.survey import Survey
from pai_management.config.model import Configuration, Machine

# A name and not an address, so that masters can be added or replaced later.
API_NAME = "control-plane.pai.internal"
CLUSTER_DOMAIN = "cluster.local"
# With several masters the name leads here. A master's own API server holds its port on every
# address, so a rule turns connections to that port aside, to the balancer's.
BALANCER_ADDRESS = "127.64.43.1"
BALANCER_PORT = 6444

VXLAN_LINK = "pai-vxlan"
VXLAN_PORT = 8472
BRIDGE_LINK = "cni0"
CLUSTER_LINKS = (BRIDGE_LINK, VXLAN_LINK, "flannel.1")
ROUTE_PROTOCOL = "112"  # Marks our routes; the number is unassigned.

VXLAN_OVERHEAD = 50


@dataclass(frozen=True)
class Target:
    survey: Survey
    bundles: Mapping[str, Bundle]
    """By architecture."""

    @property
    def config(self) -> Configuration:
        return self.survey.config

    @cached_property
    def hosts(self) -> tuple["Host", ...]:
        """The masters come first, since every other machine waits for one of them."""
        subnets = assign_pod_subnets(self.survey)
        hosts = (
            Host(self, machine, facts, self.bundles[facts.architecture], subnets[machine])
            for machine, facts in self.survey.facts.items()
        )
        rank = {machine: place for place, machine in enumerate(self.machines)}
        rank[self.survey.master] = -1
        return tuple(sorted(hosts, key=lambda host: rank[host.machine]))

    @property
    def master(self) -> "Host":
        """The one that starts the cluster, or lets the others in."""
        return self.hosts[0]

    @property
    def masters(self) -> tuple["Host", ...]:
        return tuple(host for host in self.hosts if host.machine.is_control_plane)

    @property
    def absent(self) -> tuple[Machine, ...]:
        """Machines of the cluster that do not answer, and are left as they are."""
        return tuple(self.survey.unreachable)

    @property
    def machines(self) -> tuple[Machine, ...]:
        """The absent too, in an order that does not depend on who answers."""
        return tuple(dict.fromkeys((*self.config.masters, *self.config.machines)))

    @property
    def api_address(self) -> str:
        """What the API server's name stands for on every machine."""
        if self.config.needs_balancer:
            return BALANCER_ADDRESS
        return self.config.kubernetes.api_address or self.master.machine.address

    @property
    def routes_pods_itself(self) -> bool:
        return self.config.kubernetes.pod_network in ("vxlan", "host-gw")

    @cached_property
    def peers(self) -> str:
        """One line per machine: its address and its pods' subnet."""
        subnets = {host.machine: str(host.pod_subnet) for host in self.hosts}
        # The absent keep their routes, for when they are back.
        nodes = self.survey.nodes or {}
        subnets |= {machine: nodes[machine.node_name].pod_subnet for machine in self.absent}
        return "".join(sorted(f"{m.address} {subnet}\n" for m, subnet in subnets.items() if subnet))

    @cached_property
    def pod_mtu(self) -> int:
        """The narrowest link decides, because a pod may talk to any machine."""
        narrowest = min(host.facts.link_mtus[host.link] for host in self.hosts)
        tunnelled = self.config.kubernetes.pod_network == "vxlan"
        return narrowest - VXLAN_OVERHEAD if tunnelled else narrowest


@dataclass(frozen=True, repr=False, eq=False)
class Host:
    """One machine of the target: all that a step needs in order to decide."""

    cluster: Target
    machine: Machine
    facts: Facts
    bundle: Bundle
    pod_subnet: IPv4Network

    @property
    def name(self) -> str:
        return self.machine.node_name

    @property
    def link(self) -> str:
        address = self.facts.link_of(self.machine.address)
        assert address, "preflight refuses a machine that lacks its address"
        return address.link

    @property
    def awaits_promotion(self) -> bool:
        """Whether it is to be a further master, and is none yet, or no longer has a vote."""
        if not self.machine.is_control_plane or self is self.cluster.master:
            return False
        survey = self.cluster.survey
        member = survey.etcd_member(self.machine)
        has_vote = survey.etcd_members is None or bool(member and not member.is_learner)
        return not (has_vote and self.machine in survey.control_planes)


def assign_pod_subnets(survey: Survey) -> dict[Machine, IPv4Network]:
    """A machine keeps its subnet for life, however the list is reordered or grown."""
    assigned = {
        machine: IPv4Network(facts.membership.pod_subnet)
        for machine, facts in survey.facts.items()
        if facts.membership
    }
    nodes = survey.nodes or {}
    for machine in survey.facts.keys() - assigned.keys():
        # A reinstalled machine: its node remembers the subnet, and Kubernetes allows no other.
        if (node := nodes.get(machine.node_name)) and node.pod_subnet:
            assigned[machine] = IPv4Network(node.pod_subnet)

    taken = {*map(str, assigned.values()), *(node.pod_subnet for node in nodes.values())}
    pod_range = survey.config.kubernetes.pod_range
    free = (subnet for subnet in pod_range.subnets(new_prefix=24) if str(subnet) not in taken)
    for machine in survey.facts:
        if machine in assigned:
            continue
        if (subnet := next(free, None)) is None:
            cause = f"The pod range {pod_range} has no /24 left for this machine."
            fix = "Delete the nodes that are gone for good, with `kubectl delete node`."
            raise PaiError(Problem(cause, fix, machine.node_name))
        assigned[machine] = subnet
    return assigned
