"""What could not start even if no other job ran."""

from collections import Counter
from collections.abc import Sequence
from functools import cache

from pai_platform.scheduler import reasons
from pai_platform.scheduler.caps import team_limit
from pai_platform.scheduler.packing import UndecidedError, pack_exactly
from pai_platform.scheduler.room import Arrangement, empty_room
from pai_platform.scheduler.snapshot import Gang, Node, Pool, Resources, Snapshot, TaskGroup, sum_of


def never_fits(gang: Gang, snapshot: Snapshot) -> str | None:
    """Why the gang could not start even on an idle cluster. In doubt, it is not refused."""
    if gang.pool not in snapshot.pools:
        return reasons.no_such_pool(gang, snapshot.pools)
    idle = IdlePool([node for node in snapshot.nodes if node.pool == gang.pool])
    pool = snapshot.pools[gang.pool]
    if why := idle.too_small_for(gang) or above_a_cap(gang, pool, snapshot, idle.capacity):
        return why
    try:
        return None if idle.arrange(gang) else reasons.no_arrangement(gang, idle.largest())
    except UndecidedError:
        return None


def above_a_cap(gang: Gang, pool: Pool, snapshot: Snapshot, capacity: Resources) -> str | None:
    if pool.max_gpus_per_user is not None and gang.total.gpus > pool.max_gpus_per_user:
        return reasons.above_user_cap(gang, pool)
    team = snapshot.virtual_clusters.get(gang.virtual_cluster)
    limit = team and team_limit(team, capacity)
    if limit and not limit.holds(gang.total):
        return reasons.above_team_cap(gang, limit)
    return None


class IdlePool:
    def __init__(self, nodes: Sequence[Node]) -> None:
        self.nodes = nodes
        self.capacity = sum_of(node.capacity for node in nodes)
        self._room = empty_room(nodes)
        self._types = {name for n in nodes for name in (n.gpu_type, n.machine_type) if name}
        self._sizes = cache(self._count_sizes)
        self.largest = cache(self._find_largest)

    def too_small_for(self, gang: Gang) -> str | None:
        """Quick, and never wrong to refuse. It misses some mixtures of task sizes."""
        if not self.nodes:
            return reasons.no_machines(gang)
        for group in gang.groups:
            if why := self._misfit(gang, group):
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

    def _misfit(self, gang: Gang, group: TaskGroup) -> str | None:
        sizes, fitting = self._sizes(group.gpu_type), 0
        for capacity, machines in sizes:
            if capacity.gpus < group.resources.gpus:
                break
            fitting += machines * capacity.how_many(group.resources, group.count)
            if fitting >= group.count:
                return None
        if not sizes:
            return reasons.no_such_type(gang, group, self._types)
        if not fitting:
            return reasons.task_too_large(gang, group, self.largest(group.gpu_type))
        return reasons.too_many_tasks(gang, group, fitting, self.largest(group.gpu_type))

    def _count_sizes(self, gpu_type: str) -> list[tuple[Resources, int]]:
        """How many machines of the type there are of each size, the largest first."""
        sizes = Counter(node.capacity for node in self.nodes if node.is_a(gpu_type))
        return sorted(sizes.items(), reverse=True)

    def _find_largest(self, gpu_type: str = "") -> Node:
        suitable = (node for node in self.nodes if node.is_a(gpu_type))
        return min(suitable, key=lambda node: (node.capacity.times(-1), node.name))
