"""Who runs where: a pure function from a snapshot and a time to decisions and their reasons."""

from pai_platform.scheduler.decisions import Decisions, Placement, Preemption, Wait
from pai_platform.scheduler.feasibility import never_fits
from pai_platform.scheduler.scheduling import schedule
from pai_platform.scheduler.snapshot import (
    Gang,
    Hold,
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
    "Hold",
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
