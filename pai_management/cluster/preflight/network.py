"""Do this machine's addresses, routes and ports leave room for the cluster's?"""

from collections.abc import Iterator
from ipaddress import IPv4Address, IPv4Network

from pai_formats.problems import Problem
from pai_management.cluster.facts import Facts
from pai_management.cluster.preflight.findings import Caution
from pai_management.cluster.survey import Survey
from pai_management.cluster.target import CLUSTER_LINKS, ROUTE_PROTOCOL, VXLAN_PORT
from pai_management.config.model import Machine
from pai_management.machine_paths import API_PORT

_NODE_PORTS = {10248: "kubelet", 10250: "kubelet", 10249: "kube-proxy", 10256: "kube-proxy"}
_MASTER_PORTS = {
    API_PORT: "kube-apiserver",
    2379: "etcd",
    2380: "etcd",
    2381: "etcd",
    10257: "kube-controller-manager",
    10259: "kube-scheduler",
}


def check_address(survey: Survey, machine: Machine, facts: Facts) -> Iterator[Problem]:
    if "ip" not in facts.programs:
        return
    own = facts.link_of(machine.address)
    if own is None or own.interface.ip.is_loopback:
        usable = [str(a.interface.ip) for a in facts.addresses if not a.interface.ip.is_loopback]
        yield Problem(
            f"{machine.address} is not on any of its network links, which have "
            f"{', '.join(usable) or 'no address'}.",
            f"At {machine.login.origin}, set `hostip` to the one that the other machines reach.",
        )
    elif survey.config.kubernetes.pod_network == "host-gw":
        subnet, machines = own.interface.network, survey.config.machines
        if far := next((m for m in machines if IPv4Address(m.address) not in subnet), None):
            cause = f"host-gw needs one subnet, and {far.address} is outside this one, {subnet}."
            yield Problem(cause, "Use `pod-network: vxlan`.")


def check_ranges(survey: Survey, machine: Machine, facts: Facts) -> Iterator[Problem]:
    kubernetes = survey.config.kubernetes
    yield from _check_range("service-cluster-ip-range", kubernetes.service_range, facts)
    # Another vendor's network fills the pod range with links and routes that we cannot tell apart.
    if not (facts.membership and kubernetes.pod_network == "none"):
        yield from _check_range("pod-ip-range", kubernetes.pod_range, facts)


def check_ports(survey: Survey, machine: Machine, facts: Facts) -> Iterator[Problem]:
    wanted = _NODE_PORTS | (_MASTER_PORTS if machine.is_control_plane else {})
    needed = {("tcp", port): program for port, program in wanted.items()}
    is_tunnelled = survey.config.kubernetes.pod_network in ("vxlan", "flannel")
    if is_tunnelled and not facts.link_mtus.keys() & set(CLUSTER_LINKS):
        needed["udp", VXLAN_PORT] = "the pod network"
    for listener in {(held.protocol, held.port): held for held in facts.listeners}.values():
        program = needed.get((listener.protocol, listener.port))
        # The kernel cuts a program's name to 15 characters.
        if program and not (facts.membership and listener.program.startswith(program[:15])):
            yield Problem(
                f"{program} needs {listener.protocol.upper()} port {listener.port}, "
                f"which {listener.program} holds.",
                "Stop that program, or move it to another port.",
            )


def check_firewall(survey: Survey, machine: Machine, facts: Facts) -> Iterator[Problem]:
    if facts.firewall and not facts.membership and machine.is_control_plane:
        yield Caution(
            f"{facts.firewall} is on. paictl lets only the cluster's machines and pods through it.",
            f"Open TCP port {API_PORT} to the admins, and the gateway's port to the users.",
        )


def _check_range(key: str, wanted: IPv4Network, facts: Facts) -> Iterator[Problem]:
    fix = f"Choose another `{key}` in kubernetes-configuration.yaml."
    for address in facts.addresses:
        if address.link not in CLUSTER_LINKS and address.interface.network.overlaps(wanted):
            cause = (
                f"The {key} {wanted} overlaps its address {address.interface} on {address.link}."
            )
            yield Problem(cause, fix)
            return
    for route in facts.routes:
        is_ours = route.link in CLUSTER_LINKS or route.protocol == ROUTE_PROTOCOL
        if is_ours or not route.network.overlaps(wanted):
            continue
        # A wide route, such as a VPN's to all of 10.0.0.0/8, need not have anything in our part.
        if route.through_gateway and route.network.prefixlen < wanted.prefixlen:
            if not facts.membership:
                cause = f"The {key} {wanted} hides part of its route to {route.network}."
                yield Caution(cause, f"If that part is in use: {fix}")
        else:
            yield Problem(f"The {key} {wanted} overlaps its route to {route.network}.", fix)
