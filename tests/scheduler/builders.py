"""Short ways to write a cluster and its jobs."""

from itertools import count

from pai_platform.scheduler import (
    Gang,
    Node,
    Pool,
    Resources,
    RunningGang,
    Snapshot,
    TaskGroup,
    VirtualCluster,
)

NOW = 1_000_000.0
_arrivals = count()


def size(gpus=0, cpus=1, memory=1024):
    return Resources(gpus, cpus * 1000, memory, pods=1)


def machines(how_many, gpus=8, cpus=64, memory=262_144, *, prefix="n", pool="default", **more):
    capacity = Resources(gpus, cpus * 1000, memory, pods=110)
    return [Node(f"{prefix}{i}", pool, capacity, **more) for i in range(how_many)]


def gang(name, /, gpus=1, *, tasks=1, cpus=1, memory=1024, gpu_type="", team="default", **more):
    """Each is submitted after the one made before it."""
    defaults = {
        "user": "researcher",
        "pool": "default",
        "groups": (TaskGroup(tasks, size(gpus, cpus, memory), gpu_type),),
        "submitted_at": next(_arrivals),
    }
    return Gang(id=name, virtual_cluster=team, **(defaults | more))


def gangs(prefix, how_many, gpus=1, **more):
    return [gang(f"{prefix}{i}", gpus, **more) for i in range(how_many)]


def on(nodes, job, placed_at=0.0, **more):
    """The gang, running on the nodes that are named with spaces between."""
    return RunningGang(job, job.tasks_on(nodes.split()), placed_at, **more)


def cluster(nodes, waiting=(), running=(), *, teams=None, past=None, holds=(), **pool):
    """Teams are given as guarantees or as VirtualClusters."""
    teams = teams or {"default": 1}
    return Snapshot(
        pools={name: Pool(name, **pool) for name in {"default", *(n.pool for n in nodes)}},
        nodes=tuple(nodes),
        virtual_clusters={
            name: team if isinstance(team, VirtualCluster) else VirtualCluster(name, team)
            for name, team in teams.items()
        },
        waiting=tuple(waiting),
        running=tuple(running),
        past_gpu_hours=past or {},
        holds=holds,
    )


def placed(decisions):
    return {placement.gang_id: placement.nodes for placement in decisions.placements}


def victims(decisions):
    return sorted(preemption.gang_id for preemption in decisions.preemptions)


def why(decisions, name):
    return next(wait.reason for wait in decisions.waits if wait.gang_id == name)


def queue(decisions):
    return [wait.gang_id for wait in sorted(decisions.waits, key=lambda wait: wait.place)]
