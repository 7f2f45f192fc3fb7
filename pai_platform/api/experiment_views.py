"""Experiments and trials on the wire."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, ConfigDict

from pai_formats.metrics import to_json
from pai_platform.api.wire import Wire, milliseconds
from pai_platform.experiments import ExperimentState, TrialState


def _time(moment: datetime | int) -> int | None:
    return milliseconds(moment) if isinstance(moment, datetime) else moment


Time = Annotated[int, BeforeValidator(_time)]
Metric = Annotated[
    float | Literal["NaN", "Infinity", "-Infinity"],
    BeforeValidator(lambda value: value if value is None else to_json(float(value))),
]


class _View(Wire):
    model_config = ConfigDict(from_attributes=True)


class Experiment(_View):
    id: int
    username: str
    name: str
    description: str
    labels: list[str]
    workspace: str
    project: str
    state: ExperimentState
    reason: str
    pool: str
    searcher: str
    metric: str
    smaller_is_better: bool
    max_trials: int
    code_sha256: str | None
    progress: float
    trial_counts: dict[TrialState, int]
    best_trial_id: int | None
    best_value: Metric | None
    created_at: Time
    ended_at: Time | None


class Trial(_View):
    id: int
    experiment_id: int
    username: str
    state: TrialState
    reason: str
    hyperparameters: dict[str, Any]
    seed: int
    step: int | None
    latest_value: Metric | None
    best_value: Metric | None
    restarts: int
    job_names: list[str]
    created_at: Time
    ended_at: Time | None


class ExperimentPage(Wire):
    total_count: int
    data: list[Experiment]


class TrialPage(Wire):
    total_count: int
    data: list[Trial]
