"""Runs scripts/facts.sh on a machine and turns what it prints into Facts."""

import re
import time
from collections import defaultdict
from collections.abc import Iterator
from ipaddress import IPv4Interface, IPv4Network, ip_address
from itertools import pairwise

from pai_management.bundle import INVENTORY_SCRIPT, parse_inventory
from pai_management.cluster import managed_files
from pai_management.cluster.facts import CLUSTER_CA, Address, Disk, Facts, Listener, Route, System
from pai_management.cluster.gpus import find_gpus, working_cards
from pai_management.cluster.membership import MEMBERSHIP_FILE, Membership
from pai_management.cluster.nodes import LIST_NODES, parse_nodes
from pai_management.cluster.shell import script
from pai_management.config.model import KubernetesSettings
from pai_management.machine_paths import SETTINGS, STATE
from pai_management.remote import Connection

_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
_RESOLVER_FILES = {
    "resolvers": "/etc/resolv.conf",
    "resolved-resolvers": "/run/systemd/resolve/resolv.conf",
}
_FIREWALLD = "firewalld.service"


def read_facts(
    connection: Connection,
    *,
    with_nodes: bool = False,
    etcd_data_path: str = KubernetesSettings.etcd_data_path,
) -> Facts:
    gather = script(
        "facts.sh",
        state=STATE,
        settings=SETTINGS,
        etcd_data=etcd_data_path,
        watched_files=" ".join((*managed_files.FILES, MEMBERSHIP_FILE, CLUSTER_CA)),
        watched_units=" ".join((*managed_files.UNITS, *managed_files.OPTIONAL_UNITS, _FIREWALLD)),
        list_nodes=LIST_NODES if with_nodes else "",
    )
    asked = time.time()
    result = connection.run(
        f"{gather}section inventory\n({INVENTORY_SCRIPT}\n)\ntrue", doing="reading its facts"
    )
    return parse_facts(result.stdout, connection.name, asked, answered=time.time())


def parse_facts(output: str, machine: str, asked: float, answered: float) -> Facts:
    names_and_texts = re.split(r"^@@ (\S+)$", output, flags=re.MULTILINE)[1:]
    raw = defaultdict(str, zip(names_and_texts[::2], names_and_texts[1::2], strict=True))
    seen = defaultdict(str, {name: text.strip() for name, text in raw.items()})

    is_container = seen["container"] not in ("", "none")
    resolver_file, name_servers, resolver_has_stub = _choose_resolver(seen)
    units = [_pairs(block, "=") for block in seen["units"].split("\n\n") if block]
    active = frozenset(unit["Id"] for unit in units if unit.get("ActiveState") == "active")
    clock = int(seen["clock"])
    *_, used_kib, free_kib, _, mount = seen["disk"].split()
    answered_nodes = "nodes" in raw and not seen["nodes"].endswith("unanswered")
    return Facts(
        hostname=seen["hostname"].lower(),
        architecture=_ARCHITECTURES.get(seen["architecture"]) or seen["architecture"],
        system=_system(seen["os"]),
        machine_id=seen["machine-id"],
        # A container shows its host's product UUID and PCI bus.
        product_uuid="" if is_container else seen["product-uuid"].lower(),
        gpus=find_gpus(seen["nvidia"], "" if is_container else seen["pci"]),
        has_nvidia_driver=bool(working_cards(seen["nvidia"])),
        is_container=is_container,
        in_user_namespace=seen["uid-map"].split() not in ([], ["0", "0", "4294967295"]),
        cgroup_version=2 if seen["cgroup"] == "cgroup2fs" else 1,
        clock_offset=clock - min(max(clock, asked), answered),
        cores=int(seen["cores"]),
        memory_mib=int(seen["memory"].split()[1]) // 1024,
        disk=Disk(mount, int(used_kib) // 1024, int(free_kib) // 1024),
        addresses=tuple(
            Address(link, IPv4Interface(address))
            for link, address in _find(r"^\d+: (\S+)\s+inet (\S+)", seen["addresses"])
        ),
        link_mtus={
            link: int(mtu) for link, mtu in _find(r"^\d+: ([^:@]+).* mtu (\d+)", seen["links"])
        },
        routes=tuple(_routes(seen["routes"])),
        listeners=tuple(_listeners(seen["listeners"])),
        resolver_file=resolver_file,
        name_servers=name_servers,
        resolver_has_stub=resolver_has_stub,
        firewall="firewalld" if _FIREWALLD in active else "ufw" if seen["ufw"] else None,
        sysctls={
            path.removeprefix("/proc/sys/").replace("/", "."): value
            for path, value in _pairs(seen["sysctls"], ":").items()
        },
        active_swap=tuple(line.split()[0] for line in seen["swaps"].splitlines()),
        fstab=raw["fstab"][1:-1],  # Exactly, less the section's own line breaks.
        fstab_mode=int(seen["fstab-mode"] or "644", 8),
        programs=frozenset(seen["programs"].split()),
        paths=frozenset(seen["paths"].splitlines()),
        file_digests={path: digest for digest, path in _find(r"^(\w+)  (.+)$", seen["files"])},
        active_units=active,
        enabled_units=frozenset(line.split()[0] for line in seen["enabled"].splitlines()),
        applied=_pairs(seen["applied"], ":"),
        membership=(
            Membership.from_json(seen["membership"], machine) if seen["membership"] else None
        ),
        inventory=parse_inventory(seen["inventory"]),
        nodes=parse_nodes(raw["nodes"]) if answered_nodes else None,
    )


def _system(os_release: str) -> System:
    values = {key: value.strip("\"'") for key, value in _pairs(os_release, "=").items()}
    return System(
        id=values.get("ID", "unknown"),
        like=tuple(values.get("ID_LIKE", "").split()),
        version=values.get("VERSION_ID", ""),
        title=values.get("PRETTY_NAME", "an unknown system"),
    )


def _routes(text: str) -> Iterator[Route]:
    for network, rest in _find(r"^(?:[a-z]+ )?(\d[\d./]+)(.*)$", text):
        words = rest.split()
        following = dict(pairwise(words))
        yield Route(
            IPv4Network(network, strict=False),
            link=following.get("dev", ""),
            through_gateway="via" in words or "dev" not in words,
            protocol=following.get("proto", ""),
        )


def _listeners(text: str) -> Iterator[Listener]:
    for protocol, port, rest in _find(r"^(tcp|udp)\s+\S+\s+\d+\s+\d+\s+\S*:(\d+)\s(.*)$", text):
        owner = re.search(r'"([^"]+)",pid=(\d+)', rest)
        program = f"{owner[1]} (process {owner[2]})" if owner else "the kernel"
        yield Listener(protocol, int(port), program)


def _choose_resolver(seen: dict[str, str]) -> tuple[str | None, tuple[str, ...], bool]:
    for section, path in _RESOLVER_FILES.items():
        servers = re.findall(r"^\s*nameserver\s+(\S+)", seen[section], re.MULTILINE)
        if real_servers := tuple(filter(_is_real_server, servers)):
            return path, real_servers, len(real_servers) < len(servers)
    return None, (), False


def _is_real_server(address: str) -> bool:
    try:
        return not ip_address(address).is_loopback
    except ValueError:
        return False


def _find(pattern: str, text: str) -> list[tuple[str, ...]]:
    return re.findall(pattern, text, re.MULTILINE)


def _pairs(text: str, separator: str) -> dict[str, str]:
    parts = (line.partition(separator) for line in text.splitlines())
    return {key: value for key, found, value in parts if found}
