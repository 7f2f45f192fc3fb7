"""From the cluster's members to one machine's nftables script."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from ipaddress import IPv4Address, IPv4Network
from pathlib import Path

from pai_platform.firewall.members import SPARK_WORKERS, Machine, Pod, Ports, Role

BRIDGE = "cni0"
TUNNEL_PORT = 8472

BridgePorts = Mapping[tuple[str, IPv4Address], str]
"""The link of each local pod, by the pod's uid and address."""

# Deleting a table that does not exist is an error, and adding one that does is not.
REMOVAL = "".join(
    f"{verb} table {family} paictl\n" for family in ("inet", "bridge") for verb in ("add", "delete")
)
_FIXED_RULES = Path(__file__).with_name("rules.nft").read_text()


def render_rules(
    here: Machine,
    pod_range: IPv4Network,
    machines: Collection[Machine],
    pods: Collection[Pod],
    ports: BridgePorts,
) -> str:
    """nft runs it as one transaction, so no packet meets half of the rules."""
    owners = _address_owners(here, pods, ports)
    local = [pod for pod in owners if pod.node == here.name]
    listeners = owners + [pod for pod in pods if pod.on_host_network]
    lines = [
        f'define pod_bridge = "{BRIDGE}"',
        f"define tunnel_port = {TUNNEL_PORT}",
        f"define pod_range = {pod_range}",
        f"define local_pods = {here.pod_subnet[2]}-{here.pod_subnet[-2]}",
        REMOVAL + _FIXED_RULES,
        *_trust(machines, owners),
        *_jobs(here, [pod for pod in owners if pod.role is Role.TASK]),
        *_declared_ports([pod for pod in listeners if pod.role is not Role.TASK]),
        *_pins({pod.address: ports[pod.uid, pod.address] for pod in local}),
    ]
    return "\n".join(lines) + "\n"


def _address_owners(here: Machine, pods: Iterable[Pod], ports: BridgePorts) -> list[Pod]:
    """A pod's status can lag, as after a restart. An address that is in doubt gets no rights."""
    claims = [
        pod
        for pod in pods
        if not pod.on_host_network and (pod.node != here.name or (pod.uid, pod.address) in ports)
    ]
    count = Counter(pod.address for pod in claims)
    return [pod for pod in claims if count[pod.address] == 1]


def _trust(machines: Collection[Machine], pods: Collection[Pod]) -> Iterator[str]:
    hosts = {address for machine in machines for address in machine.addresses}
    master = {address for machine in machines if machine.is_master for address in machine.addresses}
    services = {pod.address for pod in pods if pod.role is Role.SERVICE}
    others = {pod.address for pod in pods if pod.role is Role.OTHER}
    yield from _fill("inet", "machines", hosts)
    yield from _fill("inet", "platform", master | services)
    yield from _fill("inet", "admins_pods", others)
    yield from _fill("inet", "trusted", hosts | services | others)


def _jobs(here: Machine, tasks: Collection[Pod]) -> Iterator[str]:
    """Only jobs with a task here, so the rules do not grow with the cluster's load."""
    local = [task for task in tasks if task.node == here.name]
    attempts = sorted({task.attempt for task in local})
    chains = {attempt: f"job_{number}" for number, attempt in enumerate(attempts)}
    peers = _peers(tasks)
    for attempt, chain in chains.items():
        members = _braced(peers[attempt])
        yield f"add chain inet paictl {chain}"
        yield f"add rule inet paictl {chain} ip saddr {members} ip daddr {members} accept"
    yield from _fill("inet", "job_of", [f"{t.address} : jump {chains[t.attempt]}" for t in local])
    yield from _fill("inet", "local_tasks", [task.address for task in local])


def _peers(tasks: Collection[Pod]) -> Mapping[str, set[IPv4Address]]:
    """By attempt. Spark's workers and each driver are peers, but no two drivers are."""
    spark_workers = {task.address for task in tasks if task.attempt == SPARK_WORKERS}
    peers = defaultdict(set)
    for task in tasks:
        peers[task.attempt].add(task.address)
        if task.is_spark_driver:
            peers[task.attempt] |= spark_workers
            peers[SPARK_WORKERS].add(task.address)
    return peers


def _declared_ports(pods: Collection[Pod]) -> Iterator[str]:
    for match in _matches({pod: pod.open_ports for pod in pods}):
        yield f"add rule inet paictl open_ports {match} accept"
    for match in _matches({pod: pod.cluster_only_ports for pod in pods}):
        yield f"add rule inet paictl cluster_only_ports {match} reject"


def _matches(declared: Mapping[Pod, Iterable[Ports]]) -> Iterator[str]:
    listeners: defaultdict[Ports, set[IPv4Address]] = defaultdict(set)
    for pod, ranges in declared.items():
        for ports in ranges:
            listeners[ports].add(pod.address)
    for ports, addresses in sorted(listeners.items()):
        yield f"ip daddr {_braced(addresses)} {ports}"


def _pins(links: Mapping[IPv4Address, str]) -> Iterator[str]:
    yield from _fill("bridge", "pins", [f'{address} . "{link}"' for address, link in links.items()])
    yield from _fill("bridge", "pinned_addresses", links)
    yield from _fill("bridge", "pinned_ports", [f'"{link}"' for link in links.values()])


def _fill(family: str, name: str, elements: Collection[object]) -> Iterator[str]:
    if elements:
        yield f"add element {family} paictl {name} {_braced(elements)}"


def _braced(elements: Iterable[object]) -> str:
    return "{ " + ", ".join(sorted(map(str, elements))) + " }"
