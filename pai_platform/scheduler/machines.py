"""A pool's machines during one pass: what is free now, and what will be soon."""

from collections.abc import Iterable, Sequence

from pai_platform.scheduler.room import Room, by_node
from pai_platform.scheduler.snapshot import NOTHING, Node, Resources, RunningGang, Tasks


class Machines:
    """Soon means once the gangs that are leaving have gone, and those with a firm hold have come.

    A gang can start only in room that is free both now and soon.
    """

    def __init__(self, nodes: Iterable[Node], running: Sequence[RunningGang]) -> None:
        self.nodes = {node.name: node for node in nodes if not node.unavailable}
        self.reserved: dict[str, Resources] = {}
        self._free_soon = {name: node.capacity for name, node in self.nodes.items()}
        self._in_transit = dict.fromkeys(self.nodes, NOTHING)  # Leaving, less firmly held.

        self.soon = Room(self.nodes, self.free_soon)
        self.soon_unreserved = Room(self.nodes, self.unreserved_soon)
        self.now = Room(self.nodes, lambda name: self._also_now(name, self.free_soon(name)))
        self.now_unreserved = Room(
            self.nodes, lambda name: self._also_now(name, self.unreserved_soon(name))
        )

        self.start(task for gang in running for task in gang.tasks)
        self.vacate(task for gang in running if gang.leaving for task in gang.tasks)

    def free_soon(self, name: str) -> Resources:
        return self._free_soon[name]

    def unreserved_soon(self, name: str) -> Resources:
        free = self._free_soon[name]
        return free.minus(self.reserved[name]) if name in self.reserved else free

    def start(self, tasks: Iterable[tuple[str, Resources]]) -> None:
        amounts = self._on_our_nodes(tasks)
        for name, amount in amounts.items():
            self._free_soon[name] = self._free_soon[name].minus(amount)
        self._changed(amounts)

    def vacate(self, tasks: Iterable[tuple[str, Resources]]) -> None:
        """The tasks are leaving, or their firm hold is given up."""
        amounts = self._on_our_nodes(tasks)
        for name, amount in amounts.items():
            self._free_soon[name] = self._free_soon[name].plus(amount)
            self._in_transit[name] = self._in_transit[name].plus(amount)
        self._changed(amounts)

    def hold(self, tasks: Tasks) -> None:
        self.vacate((name, size.times(-1)) for name, size in tasks)

    def reserve(self, tasks: Tasks) -> None:
        """Replaces the pool's one reservation."""
        before, self.reserved = self.reserved, by_node(tasks)
        self._changed(before | self.reserved)

    def _also_now(self, name: str, soon: Resources) -> Resources:
        if self._in_transit[name] == NOTHING:
            return soon
        now = self._free_soon[name].minus(self._in_transit[name])
        return Resources(*map(min, now, soon))

    def _on_our_nodes(self, tasks: Iterable[tuple[str, Resources]]) -> dict[str, Resources]:
        return by_node(task for task in tasks if task[0] in self.nodes)

    def _changed(self, amounts: dict[str, Resources]) -> None:
        for room in (self.now, self.now_unreserved, self.soon, self.soon_unreserved):
            room.changed(amounts)
