"""Finding a machine for every task of a gang."""

import heapq
from bisect import bisect_left, insort
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice

from pai_platform.scheduler.snapshot import NOTHING, Gang, Node, Resources, TaskGroup, Tasks

Arrangement = tuple[str, ...]
"""A node for each task, in the order of the gang's groups."""


class Room:
    """What is free on each machine, kept sorted so that a search seldom visits them all."""

    def __init__(self, nodes: Mapping[str, Node], free_on: Callable[[str], Resources]) -> None:
        self.nodes = nodes
        self._free_on = free_on
        self._free: dict[str, Resources] = {}
        self._stale = set(nodes)
        self._fullest_first: dict[str, list[tuple[Resources, str]]] = {}  # By GPU type.
        self._too_large: list[TaskGroup] = []

    def changed(self, names: Iterable[str]) -> None:
        """`free_on` has a new answer for these nodes."""
        self._stale.update(names)

    def holds(self, tasks: Tasks) -> bool:
        return all(
            name in self.nodes and self._free_on(name).without_debt().holds(needed)
            for name, needed in by_node(tasks).items()
        )

    def arrange(self, gang: Gang, *, spread: bool = False) -> Arrangement | None:
        """Greedy, and exact for tasks of one size. Takes nothing."""
        self._catch_up()
        if any(map(self._known_too_large, gang.groups)):
            return None
        # Spreading one group can leave no machine whole for the next, where packing would.
        return (spread and self._arrange(gang, self._spread)) or self._arrange(gang, self._pack)

    def _arrange(
        self, gang: Gang, choose: Callable[[TaskGroup, Mapping[str, Resources]], list[str]]
    ) -> Arrangement | None:
        chosen: list[Sequence[str]] = [()] * len(gang.groups)
        taken: dict[str, Resources] = {}
        for index, group in hardest_first(gang):
            chosen[index] = names = choose(group, taken)
            if len(names) < group.count:
                if (alone := len(self._pack(group, {}) if taken else names)) < group.count:
                    self._too_large.append(TaskGroup(alone + 1, group.resources, group.gpu_type))
                return None
            if len(gang.groups) > 1:
                for name, count in Counter(names).items():
                    taken[name] = taken.get(name, NOTHING).plus(group.resources.times(count))
        return tuple(chain.from_iterable(chosen))

    def _pack(self, group: TaskGroup, taken: Mapping[str, Resources]) -> list[str]:
        names: list[str] = []
        for free, name in self._with_room(group, taken, emptiest_first=False):
            names += [name] * free.how_many(group.resources, group.count - len(names))
            if len(names) == group.count:
                break
        return names

    def _spread(self, group: TaskGroup, taken: Mapping[str, Resources]) -> list[str]:
        emptiest = islice(self._with_room(group, taken, emptiest_first=True), group.count)
        heap = sorted((free.times(-1), name) for free, name in emptiest)
        names: list[str] = []
        while heap and len(names) < group.count:
            negated, name = heapq.heappop(heap)
            names.append(name)
            left = negated.times(-1).minus(group.resources)
            if left.holds(group.resources):
                heapq.heappush(heap, (left.times(-1), name))
        return names

    def _with_room(
        self, group: TaskGroup, taken: Mapping[str, Resources], *, emptiest_first: bool
    ) -> Iterator[tuple[Resources, str]]:
        ranked = self._ranked(group.gpu_type)
        _, cpu_millis, memory_mib, _ = size = group.resources
        enough_gpus = range(bisect_left(ranked, (size, "")), len(ranked))
        for index in reversed(enough_gpus) if emptiest_first else enough_gpus:
            free, name = ranked[index]
            if free.memory_mib < memory_mib or free.cpu_millis < cpu_millis:
                continue
            if name in taken:
                free = free.minus(taken[name])
            if free.holds(size):
                yield free, name

    def _ranked(self, gpu_type: str) -> list[tuple[Resources, str]]:
        if gpu_type not in self._fullest_first:
            self._fullest_first[gpu_type] = sorted(
                (free, name) for name, free in self._free.items() if self.nodes[name].is_a(gpu_type)
            )
        return self._fullest_first[gpu_type]

    def _known_too_large(self, group: TaskGroup) -> bool:
        """In a long queue, most gangs ask for at least as much as one that already failed."""
        for index, failed in enumerate(self._too_large):
            if (
                group.count >= failed.count
                and failed.gpu_type in ("", group.gpu_type)
                and group.resources.holds(failed.resources)
            ):
                if index:  # What rules out one gang is likely to rule out the next.
                    self._too_large.insert(0, self._too_large.pop(index))
                return True
        return False

    def _catch_up(self) -> None:
        while self._stale:
            name = self._stale.pop()
            before = self._free.get(name, NOTHING)
            after = self._free[name] = self._free_on(name).without_debt()
            if not before.holds(after):
                self._too_large.clear()
            for gpu_type, ranked in self._fullest_first.items():
                if not gpu_type or self.nodes[name].is_a(gpu_type):
                    del ranked[bisect_left(ranked, (before, name))]
                    insort(ranked, (after, name))


def empty_room(nodes: Iterable[Node]) -> Room:
    by_name = {node.name: node for node in nodes}
    return Room(by_name, lambda name: by_name[name].capacity)


def hardest_first(gang: Gang) -> list[tuple[int, TaskGroup]]:
    """The gang's groups with their positions. Choosy and large tasks get the first pick."""
    return sorted(
        enumerate(gang.groups),
        key=lambda item: (bool(item[1].gpu_type), item[1].resources),
        reverse=True,
    )


def by_node(tasks: Iterable[tuple[str, Resources]]) -> dict[str, Resources]:
    amounts: dict[str, Resources] = {}
    for name, size in tasks:
        amounts[name] = amounts[name].plus(size) if name in amounts else size
    return amounts
