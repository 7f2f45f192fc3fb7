"""Trials' metrics and checkpoints. Callers decide who may do what before they call."""

from pai_platform.tracking.checkpoints import (
    Checkpoint,
    checkpoint_files,
    find_checkpoint,
    ranked_checkpoints,
    read_part,
)
from pai_platform.tracking.chores import start_chores
from pai_platform.tracking.printed import collect_printed
from pai_platform.tracking.reporting import Reporting
from pai_platform.tracking.series import Series, read_series

__all__ = [
    "Checkpoint",
    "Reporting",
    "Series",
    "checkpoint_files",
    "collect_printed",
    "find_checkpoint",
    "ranked_checkpoints",
    "read_part",
    "read_series",
    "start_chores",
]
