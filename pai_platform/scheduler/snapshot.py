"""Everything that the scheduler knows. Times are seconds since the epoch."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple


class Resources(NamedTuple):
    gpus: int = 0
    cpu_millis: int = 0
    memory_mib: int = 0
    pods: int = 0

    def plus(self, other: "Resources") -> "Resources":
        return Resources(*(mine + theirs for mine, theirs in zip(self, other, strict=True)))

    def minus(self, other: "Resources") -> "Resources":
        return Resources(*(mine - theirs for mine, theirs in zip(self, other, strict=True)))

    def holds(self, other: "Resources") -> bool:
        return all(mine >= theirs for mine, theirs in zip(self, other, strict=True))


@dataclass(frozen=True, slots=True)
class Pool:
    name: str
    policy: Literal["fair_share", "priority"] = "fair_share"
    fit: Literal["best", "worst"] = "best"
    preemption: bool = True
    minimum_run_seconds: float = 0
    """A gang is not preempted before it has held its place this long."""
    warning_seconds: float = 0
    """How long a preempted gang may go on before it is told to end."""
    max_gpus_per_user: int | None = None


@dataclass(frozen=True, slots=True)
class Node:
    name: str
    pool: str
    capacity: Resources
    """What jobs may use when the machine has no job: its size less the services on it."""
    gpu_type: str = ""
    unavailable: str = ""
    """Why it takes no new task for now, such as "cordoned". It still counts for `never_fits`."""


@dataclass(frozen=True, slots=True)
class VirtualCluster:
    """A team. Its shares are fractions of each pool, from 0 to 1."""

    name: str
    guarantee: float = 0
    """What it may take back from borrowers."""
    maximum: float = 1
    """What it may reach by borrowing."""
    weight: float = 1
    """Its claim on what is left once the guarantees are met."""


@dataclass(frozen=True, slots=True)
class TaskGroup:
    """Tasks of one size. Each takes `resources` on one machine, its own pod included."""

    count: int
    resources: Resources
    gpu_type: str = ""
    """Empty: any. Compared without regard to case."""


@dataclass(frozen=True, slots=True)
class Gang:
    """Tasks that start together or not at all."""

    id: str
    user: str
    virtual_cluster: str
    pool: str
    groups: tuple[TaskGroup, ...]
    submitted_at: float
    priority: int = 0
    """Higher goes first."""
    preemptible: bool = True
    time_limit_seconds: float | None = None


@dataclass(frozen=True, slots=True)
class RunningGang:
    gang: Gang
    tasks: tuple[tuple[str, Resources], ...]
    """The node and size of each task that still holds its place."""
    placed_at: float
    leaving: bool = False
    """It is already ending, so its place will be free soon without another preemption."""
    preempted_for: str | None = None
    """The waiting gang that its place is promised to."""


@dataclass(frozen=True, slots=True)
class Snapshot:
    pools: Mapping[str, Pool]
    nodes: tuple[Node, ...]
    virtual_clusters: Mapping[str, VirtualCluster]
    waiting: tuple[Gang, ...] = ()
    running: tuple[RunningGang, ...] = ()
    """These may name nodes, pools and virtual clusters that no longer exist."""
    past_gpu_hours: Mapping[tuple[str, str], float] = field(default_factory=dict)
    """By virtual cluster and user, decayed with age. It breaks ties."""
    promised: frozenset[str] = frozenset()
    """Waiting gangs that others were preempted for, whether or not those have left yet."""
