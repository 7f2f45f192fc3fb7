"""Gangs in order of arrival, each task on the first machine with room."""

from collections import Counter
from collections.abc import Sequence

from pai_platform.scheduler.decisions import Decisions, Placement, Wait
from pai_platform.scheduler.snapshot import Gang, Node, Resources, Snapshot


def schedule(snapshot: Snapshot, now: float) -> Decisions:
    free = {node.name: node.capacity for node in snapshot.nodes}
    for running in snapshot.running:
        for name, resources in running.tasks:
            if name in free:
                free[name] = free[name].minus(resources)

    available = [node for node in snapshot.nodes if not node.unavailable]
    placements, waits = [], []
    queue_lengths: Counter[str] = Counter()
    for gang in sorted(snapshot.waiting, key=lambda gang: (-gang.priority, gang.submitted_at)):
        left = dict(free)
        if nodes := _place(gang, available, left):
            free = left
            placements.append(Placement(gang.id, nodes))
        else:
            queue_lengths[gang.pool] += 1
            reason = f"Pool {gang.pool} has no room for all of its tasks."
            waits.append(Wait(gang.id, queue_lengths[gang.pool], reason))
    return Decisions(placements=tuple(placements), waits=tuple(waits))


def never_fits(gang: Gang, snapshot: Snapshot) -> str | None:
    """Why the gang could not start even on an idle cluster, naming the largest machine."""
    nodes = [node for node in snapshot.nodes if node.pool == gang.pool]
    if not nodes:
        return f"Pool {gang.pool} has no machines."
    if _place(gang, nodes, {node.name: node.capacity for node in nodes}):
        return None
    largest = max(nodes, key=lambda node: node.capacity)
    gpus, cpu_millis, memory_mib, _ = largest.capacity
    return (
        f"Its tasks do not fit on the {len(nodes)} machines of pool {gang.pool}. The largest, "
        f"{largest.name}, has {gpus} GPUs, {cpu_millis / 1000:g} CPUs and {memory_mib} MB."
    )


def _place(gang: Gang, nodes: Sequence[Node], free: dict[str, Resources]) -> tuple[str, ...]:
    chosen: list[str] = []
    for group in gang.groups:
        wanted = len(chosen) + group.count
        for node in nodes:
            if node.pool != gang.pool or group.gpu_type.lower() not in ("", node.gpu_type.lower()):
                continue
            while len(chosen) < wanted and free[node.name].holds(group.resources):
                free[node.name] = free[node.name].minus(group.resources)
                chosen.append(node.name)
        if len(chosen) < wanted:
            return ()
    return tuple(chosen)
