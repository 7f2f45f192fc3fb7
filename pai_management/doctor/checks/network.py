"""Each machine's own part of the network: kernel settings, routes, rules and MTU."""

from collections.abc import Iterator
from dataclasses import replace
from ipaddress import IPv4Network

from pai_management.cluster.facts import Facts
from pai_management.cluster.managed_files import NETWORK_UNIT, SYSCTLS
from pai_management.cluster.target import API_NAME, VXLAN_LINK, VXLAN_OVERHEAD, has_joined
from pai_management.config import Machine
from pai_management.doctor.findings import Finding, Part, Remedy, listed
from pai_management.doctor.reading.observations import Observations
from pai_management.doctor.reading.vitals import Vitals

_SWITCHES = {
    "net.ipv4.ip_forward": ("forwarding-off", "IP forwarding is off, so its pods are cut off."),
    "net.bridge.bridge-nf-call-iptables": (
        "bridge-filter-off",
        "Bridged traffic bypasses iptables, so its pods miss Services and jobs are not isolated.",
    ),
}
_CHAINS = ("INPUT", "FORWARD", "POSTROUTING")


def check_settings(seen: Observations) -> Iterator[Finding]:
    for machine, facts, vitals in seen.members():
        network = Part.NETWORK.of(machine.node_name)
        for finding in (*_switches(machine, facts), *_mtu(machine, facts)):
            yield replace(finding, breaks=network)
        if lacks := list(_lacking(seen, machine, facts, vitals)):
            restart = f"systemctl restart {NETWORK_UNIT}"
            yield Finding(
                "routes-missing",
                machine.node_name,
                f"It has lost {listed(lacks)}.",
                f"Run `sudo {restart}`. If that is not enough: `paictl cluster apply -p DIR`.",
                remedy=Remedy.running(machine, f"restart {NETWORK_UNIT}", restart),
                breaks=network,
                needs=network,
            )


def _switches(machine: Machine, facts: Facts) -> Iterator[Finding]:
    for key, (code, cause) in _SWITCHES.items():
        if facts.sysctls.get(key) == "1":
            continue
        commands = [f"sysctl -w {key}=1"]
        if key not in facts.sysctls:
            commands.insert(0, "modprobe br_netfilter")
        typed = " && ".join(f"sudo {command}" for command in commands)
        fix = f"Run `{typed}`. If it comes back, something overrules {SYSCTLS}."
        remedy = Remedy.running(machine, f"turn {key} on", "\n".join(commands))
        yield Finding(code, machine.node_name, cause, fix, remedy=remedy)


def _mtu(machine: Machine, facts: Facts) -> Iterator[Finding]:
    address, tunnel = facts.link_of(machine.address), facts.link_mtus.get(VXLAN_LINK)
    if address and tunnel and (has := facts.link_mtus[address.link]) < tunnel + VXLAN_OVERHEAD:
        needed, link = tunnel + VXLAN_OVERHEAD, address.link
        yield Finding(
            "mtu-too-small",
            machine.node_name,
            f"The MTU of {link} is {has}, but the pod network was laid out for {needed}.",
            f"Run `sudo ip link set {link} mtu {needed}`. "
            f"If {has} is meant, fit the pod network to it: `paictl cluster k8s-bootup -p DIR`.",
        )


def _lacking(seen: Observations, machine: Machine, facts: Facts, vitals: Vitals) -> Iterator[str]:
    mode = seen.config.kubernetes.pod_network
    if not vitals.api_address:
        yield f"the line for {API_NAME} in /etc/hosts"
    jumps = "\n".join(vitals.rules)
    if mode != "none" and not all(f"-j PAICTL-{chain}" in jumps for chain in _CHAINS):
        yield "paictl's firewall rules"
    if mode not in ("vxlan", "host-gw"):
        return
    routes = {route.network for route in facts.routes}
    for peer, theirs in seen.survey.facts.items():
        is_peer = peer != machine and has_joined(theirs)
        if (
            is_peer
            and theirs.membership
            and IPv4Network(theirs.membership.pod_subnet) not in routes
        ):
            yield f"the route to the pods of {peer.node_name}"
