"""The lab's network, a dead end: a bridge in a namespace of its own, and one veth to the host."""

import json
import os
import socket
from collections.abc import Iterable
from contextlib import suppress
from ipaddress import IPv4Network
from pathlib import Path

from pai_formats.problems import PaiError, Problem
from pai_management.lab.model import HOME, HOST_LINK, RANGES, Lab
from pai_management.lab.programs import run

BRIDGE = "bridge"
_NAMESPACE = HOME / "network"
# Not `ip netns`, which remounts /sys, hiding the cgroups, and leaves a mount of its own behind.
IN_LAB_NETWORK = ("nsenter", f"--net={_NAMESPACE}")


def choose_range() -> IPv4Network:
    routes = run("ip", "-4", "-json", "route", "show", "table", "all", doing="list the routes")
    return first_free_range(route["dst"] for route in json.loads(routes))


def first_free_range(destinations: Iterable[str]) -> IPv4Network:
    routed = [IPv4Network(text, strict=False) for text in destinations if text != "default"]
    # A VPN's 0.0.0.0/1 and 128.0.0.0/1 are a default route in two halves.
    routed = [network for network in routed if network.prefixlen > 1]
    for candidate in RANGES:
        if not any(map(candidate.overlaps, routed)):
            return candidate
    cause = f"This host already routes every range the lab can use: {', '.join(map(str, RANGES))}."
    raise PaiError(Problem(cause, "Disconnect the VPN or network that takes them, or use a VM."))


def create_network(lab: Lab) -> None:
    doing = "make the lab's network"
    _NAMESPACE.touch()
    # A new namespace inherits the host's forwarding. This write reaches only the new one.
    no_forwarding = "echo 0 >/proc/sys/net/ipv4/ip_forward"
    run("unshare", f"--net={_NAMESPACE}", "sh", "-c", no_forwarding, doing=doing)
    inside = f"""
        link set lo up
        link add name {BRIDGE} address 02:70:61:69:00:00 type bridge
        address add {lab.gateway}/{lab.network.prefixlen} dev {BRIDGE}
        link add name host type veth peer name {HOST_LINK} netns {os.getpid()}
        link set dev host master {BRIDGE} up
        link set dev {BRIDGE} up
    """
    run(*IN_LAB_NETWORK, "ip", "-batch", "-", stdin=inside, doing=doing)
    _shut_the_way_out()
    outside = f"""
        address add {lab.host_address}/{lab.network.prefixlen} dev {HOST_LINK}
        link set dev {HOST_LINK} up
    """
    run("ip", "-batch", "-", stdin=outside, doing=doing)


def remove_network() -> None:
    if HOST_LINK in dict(socket.if_nameindex()).values():
        run("ip", "link", "delete", HOST_LINK, doing="remove the lab's link")
    if network_exists():
        run("umount", _NAMESPACE, doing="remove the lab's network")


def network_exists() -> bool:
    return os.path.ismount(_NAMESPACE)


def _shut_the_way_out() -> None:
    """Even a host that routes for others must not for the lab. These go away with the link."""
    Path(f"/proc/sys/net/ipv4/conf/{HOST_LINK}/forwarding").write_text("0")
    with suppress(FileNotFoundError):
        Path(f"/proc/sys/net/ipv6/conf/{HOST_LINK}/disable_ipv6").write_text("1")
