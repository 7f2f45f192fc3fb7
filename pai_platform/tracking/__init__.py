"""Trials' metrics and checkpoints. Callers decide who may do what before they call."""

from pai_platform.jobs.trial_kit import equip
from pai_platform.tracking.checkpoints import (
    Checkpoint,
    checkpoint_files,
    find_checkpoint,
    latest_checkpoint,
    ranked_checkpoints,
    read_part,
)
from pai_platform.tracking.points import store_reports
from pai_platform.tracking.printed import collect_printed
from pai_platform.tracking.records import lock_record, reported_progress, uses_sdk
from pai_platform.tracking.retention import Retention, apply_retention
from pai_platform.tracking.saving import commit_checkpoint, store_part
from pai_platform.tracking.series import Series, Validation, read_series, validations
from pai_platform.tracking.sweeping import start_sweeping

__all__ = [
    "Checkpoint",
    "Retention",
    "Series",
    "Validation",
    "apply_retention",
    "checkpoint_files",
    "collect_printed",
    "commit_checkpoint",
    "equip",
    "find_checkpoint",
    "latest_checkpoint",
    "lock_record",
    "ranked_checkpoints",
    "read_part",
    "read_series",
    "reported_progress",
    "start_sweeping",
    "store_part",
    "store_reports",
    "uses_sdk",
    "validations",
]
