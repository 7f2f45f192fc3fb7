"""Who runs where: a pure function from a snapshot and a time to decisions and their reasons."""

from pai_platform.scheduler.decisions import Decisions, Placement, Preemption, Wait
from pai_platform.scheduler.first_fit import never_fits, schedule
from pai_platform.scheduler.snapshot import (
    Gang,
    Node,
    Pool,
    Resources,
    RunningGang,
    Snapshot,
    TaskGroup,
    VirtualCluster,
)

__all__ = [
    "Decisions",
    "Gang",
    "Node",
    "Placement",
    "Pool",
    "Preemption",
    "Resources",
    "RunningGang",
    "Snapshot",
    "TaskGroup",
    "VirtualCluster",
    "Wait",
    "never_fits",
    "schedule",
]
