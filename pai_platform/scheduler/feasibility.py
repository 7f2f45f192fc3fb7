"""What could not start even if no other job ran."""

from collections.abc import Sequence

from pai_platform.scheduler import reasons
from pai_platform.scheduler.caps import team_limit
from pai_platform.scheduler.packing import UndecidedError, pack_exactly
from pai_platform.scheduler.room import Arrangement, empty_room
from pai_platform.scheduler.snapshot import Gang, Node, Snapshot, TaskGroup, sum_of


def never_fits(gang: Gang, snapshot: Snapshot) -> str | None:
    """Why the gang could not start even on an idle cluster. In doubt, it is not refused."""
    if gang.pool not in snapshot.pools:
        return reasons.no_such_pool(gang, snapshot.pools)
    idle = IdlePool([node for node in snapshot.nodes if node.pool == gang.pool])
    if why := idle.too_small_for(gang) or above_a_cap(gang, snapshot, idle):
        return why
    try:
        return None if idle.arrange(gang) else reasons.no_arrangement(gang, idle.largest())
    except UndecidedError:
        return None


def above_a_cap(gang: Gang, snapshot: Snapshot, idle: "IdlePool") -> str | None:
    pool = snapshot.pools[gang.pool]
    if pool.max_gpus_per_user is not None and gang.total.gpus > pool.max_gpus_per_user:
        return reasons.above_user_cap(gang, pool)
    team = snapshot.virtual_clusters.get(gang.virtual_cluster)
    limit = team and team.maximum < 1 and team_limit(team, idle.capacity)
    if limit and not limit.holds(gang.total):
        return reasons.above_team_cap(gang, limit)
    return None


class IdlePool:
    def __init__(self, nodes: Sequence[Node]) -> None:
        self.nodes = nodes
        self.capacity = sum_of(node.capacity for node in nodes)
        self._room = empty_room(nodes)
        self._misfits: dict[TaskGroup, str | None] = {}

    def too_small_for(self, gang: Gang) -> str | None:
        """Quick, and never wrong to refuse. It misses some mixtures of task sizes."""
        if not self.nodes:
            return reasons.no_machines(gang)
        for group in gang.groups:
            if group not in self._misfits:
                self._misfits[group] = self._misfit(gang, group)
            if why := self._misfits[group]:
                return why
        if not self.capacity.holds(gang.total):
            return reasons.above_capacity(gang, self.capacity, self.largest())
        return None

    def arrange(self, gang: Gang) -> Arrangement | None:
        """Exact, or raises UndecidedError."""
        return self._room.arrange(gang) or pack_exactly(gang, self.nodes)

    def takes(self, gang: Gang, nodes: Arrangement) -> bool:
        """Whether an arrangement from an earlier pass is still possible."""
        types = [group.gpu_type for group in gang.groups for _ in range(group.count)]
        return (
            len(nodes) == len(types)
            and self._room.holds(gang.tasks_on(nodes))
            and all(self._room.nodes[n].is_a(t) for n, t in zip(nodes, types, strict=True))
        )

    def largest(self) -> Node:
        return _largest(self.nodes)

    def _misfit(self, gang: Gang, group: TaskGroup) -> str | None:
        fitting = self._room.count(group)
        if fitting == group.count:
            return None
        suitable = [node for node in self.nodes if node.is_a(group.gpu_type)]
        if not suitable:
            return reasons.no_such_type(gang, group, self.nodes)
        if not fitting:
            return reasons.task_too_large(gang, group, _largest(suitable))
        return reasons.too_many_tasks(gang, group, fitting, _largest(suitable))


def _largest(nodes: Sequence[Node]) -> Node:
    return min(nodes, key=lambda node: (node.capacity.times(-1), node.name))
