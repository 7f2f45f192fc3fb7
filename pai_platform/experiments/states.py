"""Where an experiment or a trial stands. These values are stored."""

from enum import StrEnum


class ExperimentState(StrEnum):
    ACTIVE = "active"
    PAUSED = "paused"
    STOPPING = "stopping"
    COMPLETED = "completed"
    """At least one of its trials ended well."""
    CANCELED = "canceled"
    ERRORED = "errored"


class TrialState(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    """Stored for any trial that has a job. Lists tell it from queued and stopping."""
    STOPPING = "stopping"
    PAUSED = "paused"
    COMPLETED = "completed"
    STOPPED = "stopped"
    """By the searcher, early."""
    INVALID = "invalid"
    """Its script turned its hyperparameters down."""
    CANCELED = "canceled"
    ERRORED = "errored"
