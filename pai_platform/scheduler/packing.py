"""Whether tasks of different sizes fit on idle machines, when greedy placement says no.

This is bin packing, so the search is bounded, and may end without an answer.
"""

from collections.abc import Iterator, Sequence
from itertools import accumulate

from pai_platform.scheduler.room import Arrangement
from pai_platform.scheduler.snapshot import NOTHING, Gang, Node, Resources, TaskGroup, sum_of

MAX_STEPS = 20_000

Counts = tuple[int, ...]
"""A number of tasks for each of the gang's groups."""


class UndecidedError(Exception):
    """The search gave up. The gang may fit or not."""


def pack_exactly(gang: Gang, nodes: Sequence[Node]) -> Arrangement | None:
    """Fills one machine after another in every way, and never repeats a dead end."""
    nodes = sorted(nodes, key=lambda node: (node.capacity, node.name), reverse=True)
    capacities = (node.capacity for node in reversed(nodes))
    capacity_from = list(accumulate(capacities, Resources.plus, initial=NOTHING))[::-1]
    steps = iter(range(MAX_STEPS))

    everything = tuple(group.count for group in gang.groups)
    path = [(everything, _leftovers(gang.groups, everything, nodes[0], steps))]
    tried: set[tuple[int, Counts]] = set()
    while path:
        left = next(path[-1][1], None)
        filled = len(path)
        if left is None:
            path.pop()
        elif not any(left):
            return _arrangement(nodes, [counts for counts, _ in path] + [left])
        elif filled < len(nodes) and (filled, left) not in tried:
            tried.add((filled, left))
            needed = sum_of(g.resources.times(n) for g, n in zip(gang.groups, left, strict=True))
            if capacity_from[filled].holds(needed):
                path.append((left, _leftovers(gang.groups, left, nodes[filled], steps)))
    return None


def _leftovers(
    groups: Sequence[TaskGroup], wanted: Counts, node: Node, steps: Iterator[int]
) -> Iterator[Counts]:
    """What remains to be placed after each way of filling the node, the greediest way first."""
    partial: list[tuple[Counts, Resources]] = [((), node.capacity)]
    while partial:
        left, free = partial.pop()
        if len(left) == len(groups):
            yield left
            continue
        group, count = groups[len(left)], wanted[len(left)]
        most = free.how_many(group.resources, count) if node.is_a(group.gpu_type) else 0
        is_last = len(left) == len(groups) - 1
        for taken in range(most if is_last else 0, most + 1):
            if next(steps, None) is None:
                raise UndecidedError
            partial.append(((*left, count - taken), free.minus(group.resources.times(taken))))


def _arrangement(nodes: Sequence[Node], left_before: Sequence[Counts]) -> Arrangement:
    return tuple(
        node.name
        for group in range(len(left_before[0]))
        for node, before, after in zip(nodes, left_before, left_before[1:], strict=False)
        for _ in range(before[group] - after[group])
    )
