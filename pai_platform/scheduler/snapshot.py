"""Everything that the scheduler knows. Times are seconds since the epoch."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Literal, NamedTuple

_new = tuple.__new__
"""Twice as fast as a named tuple's own constructor."""


class Resources(NamedTuple):
    gpus: int = 0
    cpu_millis: int = 0
    memory_mib: int = 0
    pods: int = 0

    # Spelled out, because a pass does this arithmetic some hundred thousand times.

    def plus(self, other: "Resources") -> "Resources":
        gpus, cpu, memory, pods = other
        return _new(Resources, (self[0] + gpus, self[1] + cpu, self[2] + memory, self[3] + pods))

    def minus(self, other: "Resources") -> "Resources":
        gpus, cpu, memory, pods = other
        return _new(Resources, (self[0] - gpus, self[1] - cpu, self[2] - memory, self[3] - pods))

    def times(self, count: int) -> "Resources":
        return _new(Resources, (self[0] * count, self[1] * count, self[2] * count, self[3] * count))

    def holds(self, other: "Resources") -> bool:
        gpus, cpu, memory, pods = other
        return self[0] >= gpus and self[1] >= cpu and self[2] >= memory and self[3] >= pods

    def without_debt(self) -> "Resources":
        """A machine that is short of GPUs can still take a task that needs none."""
        return self if min(self) >= 0 else Resources(*(max(amount, 0) for amount in self))

    def how_many(self, size: "Resources", at_most: int) -> int:
        """How many tasks of that size fit in this."""
        for have, need in zip(self, size, strict=True):
            if need and have < need * at_most:
                at_most = max(have // need, 0)
        return at_most


NOTHING = Resources()

Tasks = tuple[tuple[str, Resources], ...]
"""The node and size of each task."""

Owner = tuple[str, str]
"""A virtual cluster and a user in it."""


def sum_of(amounts: Iterable[Resources]) -> Resources:
    return reduce(Resources.plus, amounts, NOTHING)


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
    machine_type: str = ""

    def is_a(self, gpu_type: str) -> bool:
        """Job files ask for a GPU model or a machine type by the same key."""
        return gpu_type.lower() in ("", self.gpu_type.lower(), self.machine_type.lower())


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
    was_preempted: bool = False
    """It has lost its place before. Such gangs never preempt each other, so evictions end."""
    name: str = ""
    """What messages call it, if not by its id."""
    experiment: str = ""
    weight: float = 1
    """Under fair share, a user's experiments take turns by their weights."""
    total: Resources = field(init=False)
    owner: Owner = field(init=False)

    def __post_init__(self) -> None:
        total = sum_of(group.resources.times(group.count) for group in self.groups)
        object.__setattr__(self, "total", total)
        object.__setattr__(self, "owner", (self.virtual_cluster, self.user))

    def tasks_on(self, nodes: Sequence[str]) -> Tasks:
        sizes = (group.resources for group in self.groups for _ in range(group.count))
        return tuple(zip(nodes, sizes, strict=True))


@dataclass(frozen=True, slots=True)
class RunningGang:
    gang: Gang
    tasks: Tasks
    """Those that still hold their place."""
    placed_at: float
    leaving: bool = False
    """It is already ending, so its place will be free soon without another preemption."""
    preempted_for: str | None = None
    """The waiting gang that its place is promised to."""
    total: Resources = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "total", sum_of(size for _, size in self.tasks))

    @property
    def ends_by(self) -> float:
        return self.placed_at + (self.gang.time_limit_seconds or math.inf)


@dataclass(frozen=True, slots=True)
class Hold:
    """Room that is kept for a waiting gang from one pass to the next."""

    gang_id: str
    nodes: tuple[str, ...]
    """One for each task, in the order of the gang's groups."""
    firm: bool
    """Firm: whoever is in the way is already leaving. Otherwise it is the pool's reservation."""
    backfilled: frozenset[str] = frozenset()
    """Gangs that were lent the reserved room, and must give it back."""


@dataclass(frozen=True, slots=True)
class Snapshot:
    pools: Mapping[str, Pool]
    nodes: tuple[Node, ...]
    virtual_clusters: Mapping[str, VirtualCluster]
    waiting: tuple[Gang, ...] = ()
    running: tuple[RunningGang, ...] = ()
    """These may name nodes, pools and virtual clusters that no longer exist."""
    past_gpu_hours: Mapping[Owner, float] = field(default_factory=dict)
    """By virtual cluster and user, decayed with age. It breaks ties."""
    promised: frozenset[str] = frozenset()
    """Waiting gangs that others were preempted for, whether or not those have left yet."""
    holds: tuple[Hold, ...] = ()
    """Those of the last pass. Losing them, as in a restart, only makes their gangs wait longer."""
