"""What the dashboard keeps of Kubernetes' objects."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import NamedTuple

from pai_formats.health.diagnosis import Fault
from pai_formats.health.objects import Manifest


class Health(StrEnum):
    """From worst to best."""

    DOWN = "down"
    WARNING = "warning"
    OK = "ok"
    OFF = "off"

    @property
    def rank(self) -> int:
        return _RANKS[self]


_RANKS = {health: rank for rank, health in enumerate(Health)}


class Amounts(NamedTuple):
    cores: float = 0
    memory: float = 0
    gpus: float = 0

    def plus(self, other: "Amounts") -> "Amounts":
        return Amounts(self.cores + other.cores, self.memory + other.memory, self.gpus + other.gpus)


@dataclass(frozen=True, slots=True)
class Node:
    name: str
    address: str
    is_ready: bool
    is_cordoned: bool
    is_worker: bool
    holds_platform: bool
    """It runs the platform's services or Kubernetes' own."""
    troubles: tuple[tuple[str, str], ...]
    """Each condition that is not as it should be, with its message."""
    allocatable: Amounts
    version: str
    images: Mapping[str, int]
    """Their sizes. kubelet tells of its 50 largest."""
    created_at: datetime

    @property
    def health(self) -> Health:
        if not self.is_ready:
            return Health.DOWN
        return Health.WARNING if self.is_cordoned or self.troubles else Health.OK


@dataclass(frozen=True, slots=True)
class Container:
    name: str
    image: str
    status: str
    health: Health
    restarts: int
    is_init: bool
    has_log: bool


@dataclass(frozen=True, slots=True)
class Pod:
    namespace: str
    name: str
    uid: str
    node: str
    status: str
    """The word that kubectl would show."""
    health: Health
    is_over: bool
    is_ending: bool
    containers: tuple[Container, ...]
    requests: Amounts
    owner: tuple[str, str]
    """The kind and name of what made it. Both are empty for a pod that nothing would replace."""
    service: str
    job: str
    """`user~name`, for a task."""
    fault: Fault | None
    unready: Manifest | None
    """Of a service's pod that is not ready: as much as its diagnosis reads."""
    created_at: datetime

    @property
    def is_stuck_on_image(self) -> bool:
        return bool(self.fault and self.fault.image)

    @property
    def is_static(self) -> bool:
        """kubelet runs it from a file, whatever the API is told."""
        return self.owner[0] == "Node"

    @property
    def restarts(self) -> int:
        return sum(container.restarts for container in self.containers)


@dataclass(frozen=True, slots=True)
class Workload:
    kind: str
    namespace: str
    name: str
    ready: int
    wanted: int
    health: Health
    images: tuple[str, ...]
    service: str
    outline: Manifest
    """As much as a diagnosis reads."""
    created_at: datetime


@dataclass(frozen=True, slots=True)
class Event:
    namespace: str
    kind: str
    name: str
    uid: str
    """All four are of the object that it is about."""
    is_warning: bool
    reason: str
    message: str
    count: int
    at: datetime
    version: int
    """Times are too coarse to tell which came last."""
