"""What one scheduling pass decides."""

from dataclasses import dataclass

from pai_platform.scheduler.snapshot import Hold


@dataclass(frozen=True, slots=True)
class Placement:
    gang_id: str
    nodes: tuple[str, ...]
    """One for each task, in the order of the gang's groups."""


@dataclass(frozen=True, slots=True)
class Preemption:
    """The victim is warned now, and is `leaving` in later snapshots until its tasks have ended."""

    gang_id: str
    for_gang_id: str
    reason: str
    """A sentence for the victim's owner."""


@dataclass(frozen=True, slots=True)
class Wait:
    gang_id: str
    place: int
    """In its pool's queue, from 1."""
    reason: str
    """A sentence for the gang's owner."""


@dataclass(frozen=True, slots=True)
class Decisions:
    """Every waiting gang is in either `placements` or `waits`."""

    placements: tuple[Placement, ...] = ()
    preemptions: tuple[Preemption, ...] = ()
    waits: tuple[Wait, ...] = ()
    holds: tuple[Hold, ...] = ()
    """To be handed back in the next snapshot."""
