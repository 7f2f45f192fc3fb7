"""Look-ups and small writes that the experiment services share."""

from datetime import timedelta
from functools import lru_cache

from sqlalchemy import select
from sqlalchemy.orm import Session, undefer

from pai_formats.experiments import Experiment
from pai_platform.errors import NoExperimentError, NoTrialError
from pai_platform.experiments.states import TrialState
from pai_platform.jobs import State
from pai_platform.jobs.changes import request_stop
from pai_platform.store import utc_now
from pai_platform.store.experiment_tables import ExperimentRow, TrialRow
from pai_platform.store.job_tables import JobRow


def lock_experiment(session: Session, experiment_id: int) -> ExperimentRow:
    row = session.get(
        ExperimentRow,
        experiment_id,
        options=[undefer(ExperimentRow.spec)],
        with_for_update={"key_share": True},
        populate_existing=True,
    )
    if row is None:
        raise no_experiment(experiment_id)
    return row


def lock_experiment_of(session: Session, trial_id: int) -> tuple[ExperimentRow, TrialRow]:
    """The trial is read under the lock, so it is up to date."""
    owner = session.scalar(select(TrialRow.experiment_id).where(TrialRow.id == trial_id))
    if owner is None:
        raise no_trial(trial_id)
    row = lock_experiment(session, owner)
    return row, session.get_one(TrialRow, trial_id, populate_existing=True)


def read_experiment(row: ExperimentRow) -> Experiment:
    return read_spec(row.spec)


@lru_cache(maxsize=32)
def read_spec(spec: str) -> Experiment:
    return Experiment.model_validate_json(spec)


def tell_to_stop(
    session: Session, trial: TrialRow, experiment: Experiment, to_be: TrialState, reason: str
) -> None:
    """A pause gives way to any other reason. Otherwise the first reason stays."""
    if trial.stop in (None, TrialState.PAUSED):
        trial.stop, trial.reason = to_be, reason
        trial.stop_by = trial.stop_by or utc_now() + timedelta(
            seconds=experiment.preemption_timeout
        )
    enforce_stop(session, trial)


def enforce_stop(session: Session, trial: TrialRow) -> None:
    """Has the job signalled, unless its script can be expected to end by itself in time."""
    unfinished = select(JobRow).where(JobRow.id == trial.job_id, JobRow.completed_at.is_(None))
    # One that has trained to the end is about to save its model, whether or not it listens.
    ends_by_itself = trial.is_listening or trial.stop == TrialState.COMPLETED
    if ends_by_itself and trial.stop_by and utc_now() < trial.stop_by:
        unfinished = unfinished.where(JobRow.state == State.QUEUED)
    locked = unfinished.with_for_update(key_share=True).execution_options(populate_existing=True)
    if job := session.scalar(locked):
        request_stop(session, job, trial.reason)


def no_experiment(experiment_id: int) -> NoExperimentError:
    return NoExperimentError(f"Experiment {experiment_id} is not found.")


def no_trial(trial_id: int) -> NoTrialError:
    return NoTrialError(f"Trial {trial_id} is not found.")
