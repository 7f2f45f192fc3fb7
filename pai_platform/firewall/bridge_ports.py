"""Which link leads to which pod, from the record that the container runtime keeps of each."""

import json
import socket
from collections.abc import Iterator
from contextlib import suppress
from ipaddress import IPv4Address, IPv4Interface
from pathlib import Path
from typing import Any

from pai_platform.firewall.rules import BRIDGE, BridgePorts


def read_bridge_ports(records: Path) -> BridgePorts:
    # Records outlive a crash of the machine, and links do not.
    links = {name for _, name in socket.if_nameindex()} - {BRIDGE}
    ports: dict[tuple[str, IPv4Address], str] = {}
    for file in records.iterdir():
        # It may be half written, just removed, or some other program's.
        with suppress(OSError, ValueError, LookupError, TypeError):
            ports.update(_ports(json.loads(file.read_bytes()), links))
    return ports


def _ports(record: Any, links: set[str]) -> Iterator[tuple[tuple[str, IPv4Address], str]]:
    uid, result = dict(record["cniArgs"])["K8S_POD_UID"], record["result"]
    for interface in result["interfaces"]:
        if not interface.get("sandbox") and interface["name"] in links:
            yield (uid, IPv4Interface(result["ips"][0]["address"]).ip), interface["name"]
