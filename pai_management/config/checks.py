"""What is wrong between values that are each fine alone."""

import os
from collections.abc import Callable, Hashable, Iterable, Sequence
from ipaddress import IPv4Address
from pathlib import PurePosixPath
from typing import TypeVar

from pai_formats.documents import Document
from pai_formats.problems import Problem
from pai_management.config.findings import Findings
from pai_management.config.model import BundleSettings, KubernetesSettings, Login, Machine
from pai_management.config.services_file import ServicesFile

Item = TypeVar("Item")

MAX_MASTERS = 7

_KUBERNETES_PORTS = {
    **dict.fromkeys((2379, 2380, 2381), "etcd"),
    6443: "the Kubernetes API server",
    **dict.fromkeys((*range(4333, 4337), *range(14333, 14337)), "the storage service"),
    **dict.fromkeys((10248, 10249, 10250, 10256, 10257, 10259), "Kubernetes"),
}


def check_logins(logins: Sequence[Login], findings: Findings) -> None:
    for login, first in _repeats(logins, lambda each: (each.host.lower(), each.port, each.jump)):
        cause = f"{login.host} is already listed, at {first.origin}."
        findings.refuse(login.origin, cause, "List each machine once.")


def missing_key_files(logins: Iterable[Login]) -> list[Problem]:
    hops = [hop for login in logins for hop in (login, login.jump) if hop]
    origins = {hop.key_file: hop.origin for hop in reversed(hops) if hop.key_file}
    fix = "Correct its path. A relative one starts at the folder of the file that holds it."
    return [
        Problem(f"This machine's SSH key, {file}, is not there.", fix, origin)
        for file, origin in origins.items()
        if not os.path.isfile(file)  # noqa: PTH113 (Path.is_file raises in a closed folder)
    ]


def check_machines(machines: Sequence[Machine], findings: Findings) -> None:
    for machine, first in _repeats(machines, lambda each: each.node_name):
        cause = f"This machine is called `{first.node_name}`, like the one at {first.login.origin}."
        fix = "Give each its own name, with `hostnamectl set-hostname`. Case does not count."
        findings.refuse(machine.login.origin, cause, fix)
    for machine, first in _repeats(machines, lambda each: each.address):
        cause = f"This machine has the address {first.address}, like {first.login.origin}."
        findings.refuse(machine.login.origin, cause, "List each machine once, at its own address.")
    for machine in machines:
        if IPv4Address(machine.address).is_loopback:
            cause = f"Pods and other machines cannot reach this machine at {machine.address}."
            findings.warn(machine.login.origin, cause, "Give its address on the network.")


def check_roles(machines: Sequence[Machine], findings: Findings) -> None:
    first = machines[0].login.origin
    masters = [machine for machine in machines if machine.is_control_plane]
    platform_masters = [machine for machine in machines if machine.is_platform_master]
    if not masters:
        fix = "Give one machine `k8s-role: master` and `pai-master: true`."
        findings.refuse(first, "No machine is the master.", fix)
    elif len(platform_masters) > 1:
        cause = f"Several machines have `pai-master` ({_names(platform_masters)})."
        findings.refuse(platform_masters[1].login.origin, cause, "Keep it on one of them.")
    if masters:
        check_master_count(len(masters), masters[-1].login.origin, findings)
    if not any(machine.takes_jobs for machine in machines):
        findings.warn(first, "No machine takes jobs.", "Give at least one `pai-worker: true`.")


def check_master_count(count: int, where: str, findings: Findings) -> None:
    if count > MAX_MASTERS:
        cause = f"There are {count} masters, and the limit is {MAX_MASTERS}."
        findings.refuse(where, cause, "Use three or five: each one more slows etcd down.")
    elif count % 2 == 0:
        cause = f"{count} masters survive no more losses than {count - 1}: etcd needs a majority."
        findings.warn(where, cause, f"Use {count - 1} or {count + 1}.")


def check_ranges(
    settings: KubernetesSettings,
    addresses: Sequence[str],
    count: int,
    keys: Document,
    findings: Findings,
) -> None:
    """`count` machines, of which some or all have a known address."""
    ranges = {
        "service-cluster-ip-range": settings.service_range,
        "pod-ip-range": settings.pod_range,
    }
    if settings.pod_range.overlaps(settings.service_range):
        key = "pod-ip-range" if keys.text(["pod-ip-range"]) else "service-cluster-ip-range"
        cause = (
            f"The pod range {settings.pod_range} overlaps the services' {settings.service_range}."
        )
        findings.refuse(keys.where([key]), cause, f"Set `{key}` to a range that nothing else uses.")
    others = (*settings.upstream_dns, *filter(None, [settings.api_address]))
    in_use = [IPv4Address(address) for address in (*addresses, *others)]
    for key, network in ranges.items():
        if taken := next((address for address in in_use if address in network), None):
            cause = f"`{key}` is {network}, which holds {taken}, an address of your own network."
            findings.refuse(keys.where([key]), cause, "Set it to a range that nothing else uses.")
    room = settings.pod_range.num_addresses // 256
    if count > room:
        needed = 24 - (count - 1).bit_length()
        findings.refuse(
            keys.where(["pod-ip-range"]),
            f"The pod range {settings.pod_range} has room for {room} of the {count} machines.",
            f"Each takes a /24, so set `pod-ip-range` to a /{needed} or larger.",
        )


def check_mirrors(bundle: BundleSettings, keys: Document, findings: Findings) -> None:
    mirrors = {"registry-mirror": bundle.registry_mirror, "download-mirror": bundle.download_mirror}
    for key, mirror in mirrors.items():
        if mirror and bundle.source != "upstream":
            cause = f"`{key}` has no effect: the packages source follows pip's, conda's and apt's."
            findings.warn(keys.where([key]), cause, "Set `bundle-source: upstream`, or remove it.")


def check_data_path(data_path: str, etcd_path: str, where: str, findings: Findings) -> None:
    if PurePosixPath(data_path).is_relative_to(etcd_path):
        cause = f"`data-path` is inside etcd's folder, {etcd_path}."
        findings.refuse(where, cause, "Give each a folder of its own.")


def check_ports(
    file: ServicesFile, machines: Sequence[Machine], document: Document, findings: Findings
) -> None:
    # A port that SSH reaches through another host may be a forwarded one.
    owners = _KUBERNETES_PORTS | {
        (machine.login.host == machine.address and machine.login.port) or 22: "SSH"
        for machine in machines
        if machine.is_platform_master
    }
    ports = {
        ("rest-server", "server-port"): file.rest_server.server_port,
        ("webportal", "server-port"): file.webportal.server_port,
        ("k8s-dashboard", "server-port"): file.dashboard_port,
        ("pylon", "port"): file.gateway_port,
        ("pylon", "pages-port"): file.pylon.pages_port,
        ("pylon", "notebook-port"): file.pylon.notebook_port,
        ("registry", "port"): file.registry.port,
        ("prometheus", "port"): file.prometheus.port,
        ("node-exporter", "port"): file.node_exporter.port,
        ("alert-manager", "port"): file.alert_manager.port,
    }
    if file.det_port:
        ports["pylon", "det-port"] = file.det_port
    # Defaults come first, so that a clash is reported at a line that exists.
    for path in sorted(ports, key=lambda path: document.text(path) is not None):
        if ports[path] in owners:
            cause = f"{path[0]} cannot have port {ports[path]}: {owners[ports[path]]} uses it."
            findings.refuse(document.where(path), cause, "Choose another port.")
        owners.setdefault(ports[path], path[0])


def _repeats(
    items: Sequence[Item], identity: Callable[[Item], Hashable]
) -> list[tuple[Item, Item]]:
    """Each item that an earlier one equals, with that one."""
    seen: dict[Hashable, Item] = {}
    pairs = ((item, seen.setdefault(identity(item), item)) for item in items)
    return [(item, first) for item, first in pairs if item is not first]


def _names(machines: Sequence[Machine]) -> str:
    return ", ".join(machine.node_name for machine in machines[:5])
