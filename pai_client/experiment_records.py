"""What the server tells of experiments, as plain typed records."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, Self

from pai_client.records import Json, time_from_json
from pai_formats.problems import Problem

ExperimentState = Literal["active", "paused", "stopping", "completed", "canceled", "errored"]
TrialState = Literal[
    "queued",
    "running",
    "stopping",
    "paused",
    "completed",
    "stopped",
    "invalid",
    "canceled",
    "errored",
]


@dataclass(frozen=True)
class ExperimentSubmission:
    id: int
    warnings: tuple[Problem, ...]


@dataclass(frozen=True)
class ExperimentStatus:
    id: int
    name: str
    user: str
    description: str
    labels: list[str]
    state: ExperimentState
    reason: str
    """Why it is held up, or how it ended."""
    pool: str
    searcher: str
    metric: str
    smaller_is_better: bool
    max_trials: int
    progress: float
    """From 0 to 1."""
    trial_counts: dict[TrialState, int]
    best_trial_id: int | None
    best_value: float | None
    created_at: datetime | None
    ended_at: datetime | None

    @property
    def has_ended(self) -> bool:
        return self.ended_at is not None

    @classmethod
    def from_json(cls, found: Json) -> Self:
        return cls(
            id=found["id"],
            name=found["name"],
            user=found["username"],
            description=found["description"],
            labels=found["labels"],
            state=found["state"],
            reason=found["reason"],
            pool=found["pool"],
            searcher=found["searcher"],
            metric=found["metric"],
            smaller_is_better=found["smallerIsBetter"],
            max_trials=found["maxTrials"],
            progress=found["progress"],
            trial_counts=found["trialCounts"],
            best_trial_id=found["bestTrialId"],
            best_value=_metric(found["bestValue"]),
            created_at=time_from_json(found["createdAt"]),
            ended_at=time_from_json(found["endedAt"]),
        )


@dataclass(frozen=True)
class TrialStatus:
    id: int
    experiment_id: int
    state: TrialState
    reason: str
    """Why it waits or how it ended, and what is wrong with its reports."""
    hyperparameters: dict[str, Any]
    seed: int
    step: int | None
    latest_value: float | None
    """With `step`, its latest validation of the searcher's metric."""
    best_value: float | None
    restarts: int
    jobs: tuple[str, ...]
    """`user~name`, oldest first. It gets another each time that it resumes from a pause."""
    created_at: datetime | None
    ended_at: datetime | None

    @classmethod
    def from_json(cls, found: Json) -> Self:
        return cls(
            id=found["id"],
            experiment_id=found["experimentId"],
            state=found["state"],
            reason=found["reason"],
            hyperparameters=found["hyperparameters"],
            seed=found["seed"],
            step=found["step"],
            latest_value=_metric(found["latestValue"]),
            best_value=_metric(found["bestValue"]),
            restarts=found["restarts"],
            jobs=tuple(f"{found['username']}~{name}" for name in found["jobNames"]),
            created_at=time_from_json(found["createdAt"]),
            ended_at=time_from_json(found["endedAt"]),
        )


def _metric(value: float | str | None) -> float | None:
    """NaN and infinity come as words."""
    return None if value is None else float(value)
