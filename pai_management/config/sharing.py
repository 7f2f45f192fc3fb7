"""How the cluster is shared: virtual clusters, and the pools of machines that they draw on."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Literal

from pydantic import Field

from pai_formats.documents import Document, Text, nearest
from pai_management.config.findings import Findings
from pai_management.config.model import Machine
from pai_management.config.values import (
    Choice,
    Count,
    Duration,
    Keys,
    Label,
    OneOrMore,
    ResourceName,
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


class PoolKeys(Keys):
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
        if keys.pool != DEFAULT and keys.pool not in pools:
            guess = nearest(keys.pool, [DEFAULT, *pools])
            findings.refuse(
                document.where(["virtual-clusters", name, "pool"]),
                f"There is no pool `{keys.pool}`.",
                f"Did you mean `{guess}`?" if guess else "Add it under `pools`.",
            )
        capacity = max(keys.capacity, 0) if keys.pool in weighted_pools else 100
        settings[name] = keys.model_dump() | {"capacity": capacity}
    return settings


def pool_settings(
    listed: Mapping[str, PoolKeys],
    machines: Sequence[Machine],
    document: Document,
    findings: Findings,
) -> dict[str, dict[str, object]]:
    workers = _workers_by_name(machines)
    pool_of: dict[str, str] = {}
    settings = {}
    for pool, keys in {DEFAULT: PoolKeys(), **listed}.items():
        if pool != DEFAULT and not keys.machines:
            where = document.where(["pools", pool])
            findings.refuse(
                where, f"The pool `{pool}` has no machines.", "List some, or remove it."
            )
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
        settings[pool] = keys.model_dump(exclude={"preemption_warning", "minimum_run_time"}) | {
            "machines": [node for node, owner in pool_of.items() if owner == pool],
            "preemption_warning_seconds": keys.preemption_warning,
            "minimum_run_seconds": keys.minimum_run_time,
        }
    return settings


def _workers_by_name(machines: Sequence[Machine]) -> dict[str, list[str]]:
    workers: dict[str, list[str]] = {}
    for machine in machines:
        if machine.takes_jobs:
            names = {machine.node_name, machine.hostname, machine.address, machine.hardware.name}
            for name in names:
                workers.setdefault(name.lower(), []).append(machine.node_name)
    return workers
