"""What a running trial learns of itself, and how its results reach the searcher."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from pai_formats.experiments import Experiment
from pai_platform.experiments.rows import (
    lock_experiment_of,
    read_experiment,
    read_spec,
    tell_to_stop,
)
from pai_platform.experiments.searchers import brackets_of, climb
from pai_platform.experiments.states import TrialState
from pai_platform.store.experiment_tables import ExperimentRow, TrialRow
from pai_platform.store.job_tables import JobRow


@dataclass(frozen=True)
class Trial:
    id: int
    experiment_id: int
    number: int
    username: str
    seed: int
    hyperparameters: dict[str, Any]
    stop: TrialState | None
    """What it is to become, if its script should save and exit now."""
    _spec: str = field(repr=False)

    @property
    def should_stop(self) -> bool:
        return self.stop is not None

    @property
    def experiment(self) -> Experiment:
        return read_spec(self._spec)


def trial_of_job(session: Session, username: str, job_name: str) -> Trial | None:
    found = session.execute(
        select(TrialRow, ExperimentRow.spec)
        .join(JobRow, JobRow.id == TrialRow.job_id)
        .join(ExperimentRow, ExperimentRow.id == TrialRow.experiment_id)
        .where(JobRow.username == username, JobRow.name == job_name)
    ).first()
    if found is None:
        return None
    row, spec = found
    stop = TrialState(row.stop) if row.stop else None
    facts = (row.id, row.experiment_id, row.number, username, row.seed, row.hyperparameters)
    return Trial(*facts, stop, spec)


def report_validations(
    session: Session, trial_id: int, validations: Iterable[tuple[int, Mapping[str, float]]]
) -> bool:
    """Takes steps with their metrics, in order. Returns whether the trial is to stop.

    A repeated report counts at no rung again.
    """
    row, trial = lock_experiment_of(session, trial_id)
    if not trial.ended_at and trial.stop != TrialState.INVALID:
        experiment = read_experiment(row)
        for step, metrics in validations:
            _take_in(session, experiment, trial, step, metrics)
    return bool(trial.stop or trial.ended_at)


def mark_listening(session: Session, trial_id: int) -> None:
    lock_experiment_of(session, trial_id)[1].is_listening = True


def report_progress(session: Session, trial_id: int, fraction: float) -> None:
    if math.isfinite(fraction):
        lock_experiment_of(session, trial_id)[1].progress = min(max(fraction, 0), 1)


def report_invalid_hyperparameters(session: Session, trial_id: int) -> None:
    """The search forgets the trial, and begins another in its place."""
    row, trial = lock_experiment_of(session, trial_id)
    if not trial.ended_at:
        trial.stop, trial.rung_scores, trial.score, trial.best_value = None, [], None, None
        reason = "Its script called its hyperparameters invalid."
        tell_to_stop(session, trial, read_experiment(row), TrialState.INVALID, reason)


def _take_in(
    session: Session,
    experiment: Experiment,
    trial: TrialRow,
    step: int,
    metrics: Mapping[str, float],
) -> None:
    searcher = experiment.searcher
    if searcher.metric not in metrics:
        if trial.score is None:
            trial.notice = _lacks(f"the searcher's metric `{searcher.metric}`", metrics)
        return
    value = float(metrics[searcher.metric])
    score = searcher.score(value)
    trial.step, trial.latest_value, trial.notice = step, value, ""
    if trial.score is None or score < trial.score:
        trial.score, trial.best_value = score, value

    time = metrics.get(searcher.time_metric or "", step if searcher.step_is_time else math.nan)
    if not math.isfinite(time):
        what = f"the `time_metric` `{searcher.time_metric}`, so it cannot be stopped early"
        trial.notice = _lacks(what, metrics)
    elif searcher.length:
        trial.progress = min(max(time / searcher.length, trial.progress), 1)
        if searcher.halving and trial.stop in (None, TrialState.PAUSED):
            _judge(session, experiment, trial, time, score)


def _judge(
    session: Session, experiment: Experiment, trial: TrialRow, time: float, score: float
) -> None:
    bracket = brackets_of(experiment.searcher)[trial.bracket]
    rivals_at = partial(_scores_at, session, trial)
    trial.rung_scores, goes_on = climb(bracket, trial.rung_scores, time, score, rivals_at)
    if goes_on:
        return
    reached = len(trial.rung_scores)
    if reached == len(bracket.rungs):
        tell_to_stop(session, trial, experiment, TrialState.COMPLETED, "It reached the top rung.")
        return
    at = f"{bracket.rungs[reached - 1]:,} {experiment.searcher.time_metric or 'steps'}"
    how = "its metric was not finite" if score == math.inf else "others did better"
    tell_to_stop(session, trial, experiment, TrialState.STOPPED, f"At {at}, {how}.")


def _scores_at(session: Session, trial: TrialRow, rung: int) -> list[float]:
    query = select(TrialRow.rung_scores[rung + 1]).where(
        TrialRow.experiment_id == trial.experiment_id,
        TrialRow.bracket == trial.bracket,
        func.cardinality(TrialRow.rung_scores) > rung,
    )
    return list(session.scalars(query))


def _lacks(what: str, metrics: Mapping[str, float]) -> str:
    return f"Its validation lacks {what}. It has: {', '.join(metrics)[:200] or 'nothing'}."
