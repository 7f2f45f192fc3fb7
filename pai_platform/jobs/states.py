"""Where a job, an attempt or a task stands, and how it ended. These values are stored."""

from enum import StrEnum


class State(StrEnum):
    QUEUED = "queued"
    STARTING = "starting"
    """It has its place, but its command has not begun."""
    RUNNING = "running"
    STOPPING = "stopping"
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    STOPPED = "stopped"


class Outcome(StrEnum):
    SUCCEEDED = "succeeded"
    FAILED = "failed"
    """The command exited with an error, or used more memory or disk than it may."""
    CANNOT_START = "cannot-start"
    """Trying again would not help: the image is missing, for instance."""
    TIMED_OUT = "timed-out"
    STOPPED = "stopped"
    PREEMPTED = "preempted"
    MACHINE_FAULT = "machine-fault"
    """The machine turned the task away, and is left alone for a while."""
    LOST = "lost"
    """The machine or the pod went away."""

    @property
    def is_interruption(self) -> bool:
        """Not the job's doing, so it runs again at no cost to its retries."""
        return self in (Outcome.PREEMPTED, Outcome.MACHINE_FAULT, Outcome.LOST)

    @property
    def final_state(self) -> State:
        if self is Outcome.SUCCEEDED:
            return State.SUCCEEDED
        if self in (Outcome.STOPPED, Outcome.PREEMPTED):
            return State.STOPPED
        return State.FAILED
