"""The admin's settings and a job's needs, in the scheduler's terms."""

from collections.abc import Iterable, Sequence

from pai_formats.jobs import Job, Role
from pai_platform import scheduler
from pai_platform.errors import InvalidParametersError
from pai_platform.settings import DEFAULT, Pool, Settings
from pai_platform.store.job_tables import JobRow, NodeRow

LEAST_WEIGHT = 0.01
"""A virtual cluster with no guarantee still gets a little of what others leave idle."""


def pools(settings: Settings) -> dict[str, Pool]:
    return {DEFAULT: Pool(), **settings.pools}


def pool_called(name: str, settings: Settings) -> str:
    """The pool's name in the admin's spelling."""
    known = pools(settings)
    alike = [each for each in known if each.lower() == name.strip().lower()]
    if not alike:
        raise InvalidParametersError(f"Pool {name} is not found. There are: {', '.join(known)}.")
    return name if name in alike else alike[0]


def teams_of(pool: str, settings: Settings) -> list[str]:
    """The virtual clusters whose members may use the pool. With none, it is open to all."""
    return [name for name, cluster in settings.virtual_clusters.items() if cluster.pool == pool]


def guaranteed_shares(settings: Settings) -> dict[str, float]:
    """Each virtual cluster's fraction of its pool. If all weights are zero, they are equal."""
    shares = {}
    for name, cluster in settings.virtual_clusters.items():
        weights = [c.capacity for c in settings.virtual_clusters.values() if c.pool == cluster.pool]
        shares[name] = cluster.capacity / sum(weights) if any(weights) else 1 / len(weights)
    return shares


def time_limit_seconds(job: Job, settings: Settings) -> int | None:
    return min(filter(None, (job.time_limit_seconds, settings.time_limit_seconds)), default=None)


def idle_snapshot(settings: Settings, nodes: Iterable[NodeRow]) -> scheduler.Snapshot:
    """The cluster with no jobs."""
    shares = guaranteed_shares(settings)
    return scheduler.Snapshot(
        pools={name: _pool(name, pool) for name, pool in pools(settings).items()},
        nodes=tuple(_node(node) for node in nodes),
        virtual_clusters={
            name: scheduler.VirtualCluster(
                name, shares[name], cluster.max_capacity / 100, max(shares[name], LEAST_WEIGHT)
            )
            for name, cluster in settings.virtual_clusters.items()
        },
    )


def gang(
    gang_id: str, row: JobRow, job: Job, settings: Settings, roles: Sequence[tuple[Role, int]]
) -> scheduler.Gang:
    """A gang of so many tasks of each role."""
    return scheduler.Gang(
        id=gang_id,
        user=row.username,
        virtual_cluster=row.virtual_cluster,
        pool=row.pool,
        groups=tuple(
            scheduler.TaskGroup(count, task_size(role), role.gpu_type or "")
            for role, count in roles
        ),
        submitted_at=row.submitted_at.timestamp(),
        priority=-job.priority,
        time_limit_seconds=time_limit_seconds(job, settings),
        was_preempted=bool(row.preemptions),
        name=f"{row.username}~{row.name}",
        experiment=job.experiment,
        weight=job.weight,
    )


def task_size(role: Role) -> scheduler.Resources:
    wanted = role.resources
    return scheduler.Resources(wanted.gpus, wanted.cpus * 1000, wanted.memory_mib, pods=1)


def _pool(name: str, pool: Pool) -> scheduler.Pool:
    return scheduler.Pool(
        name,
        policy="priority" if pool.scheduler == "priority" else "fair_share",
        fit=pool.fit,
        preemption=pool.preemption,
        minimum_run_seconds=pool.minimum_run_seconds,
        warning_seconds=pool.preemption_warning_seconds,
        max_gpus_per_user=pool.max_gpus_per_user,
    )


def _node(node: NodeRow) -> scheduler.Node:
    capacity = scheduler.Resources(node.gpus, node.cpu_millis, node.memory_mib, node.pods)
    return scheduler.Node(
        node.name, node.pool, capacity, node.gpu_type, node.unavailable, node.machine_type
    )
