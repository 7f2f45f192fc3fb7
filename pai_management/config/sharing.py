"""How the cluster is shared: virtual clusters, and the pools of machines that they draw on."""

from collections.abc import Collection, Mapping, Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from pai_formats.documents import Document, Text, nearest
from pai_management.config.findings import Findings
from pai_management.config.model import Machine
from pai_management.config.values import (
    Choice,
    Cores,
    Count,
    Duration,
    ImageName,
    Keys,
    Label,
    OneOrMore,
    Period,
    ResourceName,
    Size,
    Switch,
    Word,
)

DEFAULT = "default"


class VirtualClusterKeys(Keys):
    capacity: float = Field(0, description="A weight: its part of the sum is the guaranteed share.")
    max_capacity: float = Field(
        100, gt=0, le=100, description="The most that it may hold, as a percentage of its pool."
    )
    description: Text = ""
    pool: Label = DEFAULT


class DefaultImagesKeys(Keys):
    cpu: ImageName | None = None
    cuda: ImageName | None = None
    rocm: ImageName | None = None


class DefaultPoolsKeys(Keys):
    compute: Label = Field(DEFAULT, description="For jobs with GPUs, and trials with slots.")
    aux: Label = Field(DEFAULT, description="For all others.")


class IdleGpusKeys(Keys):
    warn_after: Period
    stop_after: Period | None = Field(None, description="Unset: jobs are only warned.")
    max_percent: Annotated[Count, Field(le=99)] = Field(
        2, description="A card is idle while its utilization stays at or under this."
    )

    @model_validator(mode="after")
    def _warns_first(self) -> Self:
        if self.stop_after and self.stop_after <= self.warn_after:
            fix = "Make it longer: both count from when the cards fell idle."
            raise ValueError("`stop-after` leaves no time after the warning.", fix)
        return self

    def settings(self) -> dict[str, object]:
        return {
            "warn_seconds": self.warn_after,
            "stop_seconds": self.stop_after,
            "max_utilization": self.max_percent / 100,
        }


class PoolKeys(Keys):
    description: Text = ""
    machines: Annotated[tuple[Word, ...], OneOrMore] = Field(
        (), description="Each is a machine's name or address, or a machine type."
    )
    scheduler: Annotated[Literal["fair-share", "priority"], Choice] = "fair-share"
    fit: Annotated[Literal["best", "worst"], Choice] = "best"
    max_gpus_per_user: Count | None = None
    preemption: Switch = True
    preemption_warning: Duration = 60
    minimum_run_time: Duration = 0
    allow_host_network: Switch = False
    rdma_resource: ResourceName | None = None
    default_priority: Annotated[Count, Field(ge=1, le=99)] | None = None
    default_images: DefaultImagesKeys = Field(default_factory=DefaultImagesKeys)
    cores_per_slot: Cores = Field(1, description="On agents with no cards.")
    idle_gpus: IdleGpusKeys | None = Field(None, description="Unset: idle jobs keep their cards.")
    task_disk_limit: Size | None = Field(
        None, description="What a task may write to its machine's own disk."
    )


def check_pool_name(name: str, pools: Collection[str], where: str, findings: Findings) -> None:
    if name != DEFAULT and name not in pools:
        guess = nearest(name, [DEFAULT, *pools])
        fix = f"Did you mean `{guess}`?" if guess else "Add it under `pools`."
        findings.refuse(where, f"There is no pool `{name}`.", fix)


def virtual_cluster_settings(
    listed: Mapping[str, VirtualClusterKeys],
    pools: Mapping[str, PoolKeys],
    document: Document,
    findings: Findings,
) -> dict[str, dict[str, object]]:
    """As in OpenPAI: `default` always exists, no weight is below 0, and all 0 means equal."""
    clusters = {DEFAULT: VirtualClusterKeys(), **listed}
    weighted_pools = {keys.pool for keys in clusters.values() if keys.capacity > 0}
    settings = {}
    for name, keys in clusters.items():
        where = document.where(["virtual-clusters", name, "pool"])
        check_pool_name(keys.pool, pools, where, findings)
        capacity = max(keys.capacity, 0) if keys.pool in weighted_pools else 100
        settings[name] = keys.model_dump() | {"capacity": capacity}
    return settings


def pool_settings(
    listed: Mapping[str, PoolKeys],
    images: DefaultImagesKeys,
    machines: Sequence[Machine],
    document: Document,
    findings: Findings,
) -> dict[str, dict[str, Any]]:
    workers = workers_by_name(machines)
    pool_of: dict[str, str] = {}
    settings = {}
    for pool, keys in {DEFAULT: PoolKeys(), **listed}.items():
        for index, name in enumerate(keys.machines):
            where = document.where(["pools", pool, "machines", index])
            if name.lower() not in workers:
                guess = nearest(name, workers) if len(findings.errors) < 10 else None
                fix = f"Did you mean `{guess}`?" if guess else "Check the list of machines."
                findings.refuse(where, f"No machine that takes jobs is called `{name}`.", fix)
            for node in workers.get(name.lower(), ()):
                if pool_of.setdefault(node, pool) != pool:
                    cause = f"{node} is already in the pool `{pool_of[node]}`."
                    findings.refuse(where, cause, "Put each machine in one pool.")
        renamed = {"preemption_warning", "minimum_run_time", "task_disk_limit"}
        settings[pool] = keys.model_dump(exclude=renamed) | {
            "machines": [node for node, owner in pool_of.items() if owner == pool],
            "preemption_warning_seconds": keys.preemption_warning,
            "minimum_run_seconds": keys.minimum_run_time,
            "idle_gpus": keys.idle_gpus and keys.idle_gpus.settings(),
            "task_disk_limit_mib": keys.task_disk_limit,
            "default_images": images.model_dump(exclude_none=True)
            | keys.default_images.model_dump(exclude_none=True),
        }
    return settings


def workers_by_name(machines: Sequence[Machine]) -> dict[str, list[str]]:
    workers: dict[str, list[str]] = {}
    for machine in machines:
        if machine.takes_jobs:
            names = {machine.node_name, machine.hostname, machine.address, machine.hardware.name}
            for name in names:
                workers.setdefault(name.lower(), []).append(machine.node_name)
    return workers
