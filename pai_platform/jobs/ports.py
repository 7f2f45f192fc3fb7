"""Choosing the ports that a task may listen on."""

from collections.abc import Set
from itertools import chain, islice

from pai_formats.jobs import Role
from pai_platform.jobs.tasks import RENDEZVOUS

# Below Kubernetes' node ports and Linux's outgoing ports, either of which could take one first.
PORTS = range(15000, 30000)
MAX_PORTS = 100
"""For one task: a machine's 110 pods then cannot use up the range between them."""


def choose_ports(role: Role, rank: int, taken: Set[int]) -> dict[str, list[int]]:
    """By label. `taken` holds the ports in use on the network that the task will join."""
    unusable = taken | fixed_ports(role)
    # Tasks with a network each could all use the same numbers, but programs that were written
    # for one shared network tell their peers apart by port.
    start = rank * (MAX_PORTS + 1) % len(PORTS)
    free = (port for port in chain(PORTS[start:], PORTS[:start]) if port not in unusable)
    chosen = {RENDEZVOUS: list(islice(free, 1))}
    for port in role.ports:
        numbers = range(port.first, port.first + port.count) if port.first else free
        chosen[port.label] = list(islice(numbers, port.count))
    return chosen


def fixed_ports(role: Role) -> set[int]:
    return {port.first + i for port in role.ports if port.first for i in range(port.count)}


def port_count(role: Role) -> int:
    return sum(port.count for port in role.ports)
