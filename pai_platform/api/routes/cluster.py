"""The cluster's resources: virtual clusters and machine types."""

from typing import Literal

from pydantic import Field

from pai_platform import jobs
from pai_platform.api.access import AnyToken, Reader
from pai_platform.api.dependencies import DatabaseDep, SettingsDep
from pai_platform.api.wire import Wire, new_router
from pai_platform.errors import NoVirtualClusterError
from pai_platform.settings import Settings

virtual_clusters = new_router("cluster")
router = new_router("cluster")


class Resources(Wire):
    """Each amount has its Kubernetes name and its YARN one. Memory is in MiB."""

    cpu: int
    v_cores: int
    memory: int
    gpu: int
    gpus: int = Field(serialization_alias="GPUs")

    @classmethod
    def of(cls, amounts: jobs.Amounts, share: float = 1) -> "Resources":
        cpus, gpus = round(amounts.cpus * share), round(amounts.gpus * share)
        memory = round(amounts.memory_mib * share)
        return cls(cpu=cpus, v_cores=cpus, memory=memory, gpu=gpus, gpus=gpus)


class VirtualCluster(Wire):
    """Capacities are percentages of the pool."""

    description: str
    pool: str
    status: Literal["RUNNING", "STOPPED"]
    configured: bool
    """False for one that was added through the API."""
    dedicated: bool
    capacity: float
    asked_capacity: float | None
    """The `vcCapacity` of an added one. Where all in a pool are added, they may get more."""
    max_capacity: float
    used_capacity: float
    num_jobs: int
    num_active_jobs: int
    num_pending_jobs: int
    resources_used: Resources
    resources_guaranteed: Resources
    resources_total: Resources


class SkuType(Wire):
    """One GPU and its part of a machine, or one core of a machine that has none."""

    gpu: int
    cpu: int
    memory: int


@virtual_clusters.get("")
def list_virtual_clusters(
    _: Reader, database: DatabaseDep, settings: SettingsDep
) -> dict[str, VirtualCluster]:
    usages = jobs.virtual_cluster_usage(database, settings)
    return {usage.name: _virtual_cluster(usage, settings) for usage in usages}


@virtual_clusters.get("/{vc}")
def read_virtual_cluster(
    vc: str, viewer: Reader, database: DatabaseDep, settings: SettingsDep
) -> VirtualCluster:
    if vc not in settings.virtual_clusters:
        raise NoVirtualClusterError(f"Virtual cluster {vc} is not found.")
    return list_virtual_clusters(viewer, database, settings)[vc]


@virtual_clusters.get("/{vc}/sku-types")
def list_sku_types_of_virtual_cluster(
    vc: str, caller: AnyToken, database: DatabaseDep, settings: SettingsDep
) -> dict[str, SkuType]:
    return list_sku_types(caller, database, settings, vc)


@router.get("/cluster/sku-types")
def list_sku_types(
    _: AnyToken, database: DatabaseDep, settings: SettingsDep, vc: str | None = None
) -> dict[str, SkuType]:
    if vc is not None and vc not in settings.virtual_clusters:
        raise NoVirtualClusterError(f"Virtual cluster {vc} is not found.")
    return {
        node.machine_type: _sku_type(node.capacity)
        for node in jobs.node_usage(database)
        if vc is None or node.pool == settings.virtual_clusters[vc].pool
    }


def _virtual_cluster(usage: jobs.VirtualClusterUsage, settings: Settings) -> VirtualCluster:
    configured = settings.virtual_clusters[usage.name]
    pools = [cluster.pool for cluster in settings.virtual_clusters.values()]
    used, whole = usage.used, usage.pool_capacity
    used_share = used.gpus / whole.gpus if whole.gpus else used.cpus / (whole.cpus or 1)
    return VirtualCluster(
        description=configured.description,
        pool=usage.pool,
        status="STOPPED" if configured.is_disabled else "RUNNING",
        configured=configured.is_configured,
        dedicated=len(pools) > 1 and pools.count(usage.pool) == 1,
        capacity=round(100 * usage.guaranteed_share, 2),
        asked_capacity=None if configured.is_configured else configured.capacity,
        max_capacity=configured.max_capacity,
        used_capacity=round(100 * used_share, 2),
        num_jobs=usage.active_jobs + usage.queued_jobs,
        num_active_jobs=usage.active_jobs,
        num_pending_jobs=usage.queued_jobs,
        resources_used=Resources.of(used),
        resources_guaranteed=Resources.of(whole, usage.guaranteed_share),
        resources_total=Resources.of(whole, configured.max_capacity / 100),
    )


def _sku_type(machine: jobs.Amounts) -> SkuType:
    parts = max(machine.gpus or int(machine.cpus), 1)
    return SkuType(
        gpu=int(machine.gpus > 0),
        cpu=int(machine.cpus // parts),
        memory=int(machine.memory_mib // parts),
    )
