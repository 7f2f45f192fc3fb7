"""Everything that the scheduler says to people.

The texts are stored whenever they change, so they hold no clocks and no running totals.
"""

from collections.abc import Collection, Iterable, Sequence
from operator import gt

from pai_platform.scheduler.claims import Ground
from pai_platform.scheduler.snapshot import Gang, Node, Pool, Resources, TaskGroup

MAX_NAMES = 3

# Why a gang can never start.


def no_such_pool(gang: Gang, pools: Iterable[str]) -> str:
    return f"There is no pool {gang.pool}. Choose one of: {', '.join(sorted(pools))}."


def no_machines(gang: Gang) -> str:
    return f"Pool {gang.pool} has no machines. Choose another pool, or ask an admin to add one."


def no_such_type(gang: Gang, group: TaskGroup, types: Collection[str]) -> str:
    choice = f"Choose one of {', '.join(sorted(types))}, or leave" if types else "Leave"
    return f"No machine of pool {gang.pool} is of type {group.gpu_type}. {choice} the type out."


def task_too_large(gang: Gang, group: TaskGroup, largest: Node) -> str:
    advice = "Ask for less in each task"
    gpus, most = group.resources.gpus, largest.capacity.gpus
    if gpus > most > 0:
        each = max(size for size in range(1, most + 1) if gpus % size == 0)
        advice += f", or split it into {gpus // each} tasks of {_count(each, 'GPU')}"
    return (
        f"A task needs {_size(group.resources)}{_of_type(group)} on one machine, and no machine "
        f"of pool {gang.pool} has that much. {_the_largest(largest)} {advice}."
    )


def too_many_tasks(gang: Gang, group: TaskGroup, fitting: int, largest: Node) -> str:
    return (
        f"It needs {_tasks(group)} at once, and pool {gang.pool} can hold only {fitting}. "
        f"{_the_largest(largest)} Ask for fewer or smaller tasks."
    )


def above_capacity(gang: Gang, capacity: Resources, largest: Node) -> str:
    needed, available = _scarce(gang.total, capacity, capacity)
    return (
        f"Its tasks need {needed} at once, and pool {gang.pool} has {available}. "
        f"{_the_largest(largest)} Ask for fewer or smaller tasks."
    )


def no_arrangement(gang: Gang, largest: Node) -> str:
    return (
        f"No way was found to fit {_needs(gang)} on the machines of pool {gang.pool} at once. "
        f"{_the_largest(largest)} Ask for fewer or smaller tasks."
    )


def above_user_cap(gang: Gang, pool: Pool) -> str:
    return (
        f"It needs {_count(gang.total.gpus, 'GPU')}, and pool {pool.name} allows each user "
        f"{pool.max_gpus_per_user}. Ask for fewer, or ask an admin to raise the limit."
    )


def above_team_cap(gang: Gang, limit: Resources) -> str:
    needed, allowed = _scarce(gang.total, limit, limit)
    return (
        f"It needs {needed}, and virtual cluster {gang.virtual_cluster} may hold at most {allowed} "
        f"of pool {gang.pool}. Ask for less, or ask an admin to raise its maximum capacity."
    )


# Why a gang waits.


def no_longer_fits(why: str) -> str:
    return f"It cannot start on the cluster as it is now. {why}"


def machines_unavailable(nodes: Sequence[Node]) -> str:
    states = _some(sorted(f"{node.name} ({node.unavailable})" for node in nodes))
    return f"It needs machines that take no jobs for now: {states}. An admin can bring them back."


def user_at_cap(gang: Gang, pool: Pool) -> str:
    return (
        f"Pool {pool.name} allows each user {_count(pool.max_gpus_per_user or 0, 'GPU')}, and this "
        f"job would take {gang.user} past that. Wait for your other jobs, or stop one."
    )


def team_at_cap(gang: Gang, limit: Resources, used: Resources) -> str:
    _, allowed = _scarce(gang.total, limit.minus(used), limit)
    return (
        f"Virtual cluster {gang.virtual_cluster} may hold at most {allowed} of pool {gang.pool}, "
        "and this job would take it past that. It waits for the team's other jobs to end."
    )


def behind_under_a_cap(ahead: Gang) -> str:
    return (
        f"Job {_name(ahead)} is ahead of it, and the limit on what one user or virtual cluster "
        "may hold leaves no room for both."
    )


def room_is_being_freed(nodes: Iterable[str]) -> str:
    return f"It starts on {_some(sorted(set(nodes)))} as soon as jobs that are ending have gone."


def minimum_run_time(pool: Pool) -> str:
    return (
        "It can preempt other jobs once they have had the minimum run time of "
        f"pool {pool.name}, {pool.minimum_run_seconds:g} seconds."
    )


def reserved(gang: Gang, nodes: Iterable[str]) -> str:
    return (
        f"It needs {_needs(gang)}. Room is kept for it on {_some(sorted(set(nodes)))} "
        "as the jobs there end."
    )


def kept_for(holder: Gang) -> str:
    return (
        f"The free room is kept for job {_name(holder)}, which is ahead of it. A job may use "
        "that room if its time limit ends before the running jobs' limits do."
    )


def no_room(gang: Gang, free: Resources) -> str:
    if free.holds(gang.total):
        return (
            f"It needs {_needs(gang)}. Pool {gang.pool} has that much free in all, but not on "
            "machines that can take these tasks. Smaller tasks may start sooner."
        )
    short = list(map(gt, gang.total, free)).index(True)
    lack = ("too few free GPUs", "too few free CPUs", "too little free memory", "too many tasks")
    return f"It needs {_needs(gang)}, and pool {gang.pool} has {lack[short]} until other jobs end."


# Why a gang is preempted.


def preempted(victim: Gang, newcomer: Gang, ground: Ground) -> str:
    team = newcomer.virtual_cluster
    why = {
        Ground.GUARANTEE: f"it ran in borrowed room, and virtual cluster {team} needs its "
        "guaranteed share back",
        Ground.TEAM_SHARE: f"virtual cluster {victim.virtual_cluster} had more than its fair "
        f"share, and {team} had less",
        Ground.USER_SHARE: f"{victim.user} had more than a fair share, and {newcomer.user} "
        "had less",
        Ground.PRIORITY: "that job has a higher priority",
        Ground.BACKFILL: "it ran in room that was kept for that job",
    }
    return f"Preempted for job {_name(newcomer)}: {why[ground]}."


def _name(gang: Gang) -> str:
    return gang.name or gang.id


def _the_largest(node: Node) -> str:
    return f"The largest machine, {node.name}, has {_size(node.capacity)} for jobs."


def _needs(gang: Gang) -> str:
    return _some([_tasks(group) for group in gang.groups], separator=" plus ")


def _tasks(group: TaskGroup) -> str:
    return f"{_count(group.count, 'task')} of {_size(group.resources)}{_of_type(group)}"


def _of_type(group: TaskGroup) -> str:
    return f" (type {group.gpu_type})" if group.gpu_type else ""


def _size(size: Resources) -> str:
    rest = f"{_count(size.cpu_millis / 1000, 'CPU')} and {size.memory_mib} MB"
    return f"{_count(size.gpus, 'GPU')}, {rest}" if size.gpus else rest


def _scarce(needed: Resources, left: Resources, limit: Resources) -> tuple[str, str]:
    """The need and the limit, for the first resource of which too little is left."""
    index = next(index for index, need in enumerate(needed) if need > max(left[index], 0))
    return _amounts(needed)[index], _amounts(limit)[index]


def _amounts(size: Resources) -> tuple[str, ...]:
    return (
        _count(size.gpus, "GPU"),
        _count(size.cpu_millis / 1000, "CPU"),
        f"{size.memory_mib} MB of memory",
        _count(size.pods, "pod"),
    )


def _count(number: float, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:.10g} {noun}s"


def _some(names: Sequence[str], separator: str = ", ") -> str:
    listed = separator.join(names[:MAX_NAMES])
    return listed if len(names) <= MAX_NAMES else f"{listed} and {len(names) - MAX_NAMES} more"
