"""Pages of an experiment's trials."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, case, func, select

from pai_platform.experiments.rows import no_trial
from pai_platform.experiments.states import TrialState
from pai_platform.experiments.trial_orders import TrialOrder, sort_key
from pai_platform.jobs import State
from pai_platform.store import Database
from pai_platform.store.experiment_tables import ExperimentRow, TrialRow
from pai_platform.store.job_tables import JobRow

SHOWN_STATE = case(
    (TrialRow.state != TrialState.RUNNING, TrialRow.state),
    (TrialRow.stop.is_not(None) | JobRow.stop_requested, TrialState.STOPPING.value),
    (JobRow.state.in_((State.QUEUED, State.STARTING)), TrialState.QUEUED.value),
    else_=TrialRow.state,
).label("shown_state")

_TRIALS = (
    select(TrialRow, SHOWN_STATE, ExperimentRow.username, JobRow.reason, JobRow.user_retries)
    .join(ExperimentRow, ExperimentRow.id == TrialRow.experiment_id)
    .outerjoin(JobRow, JobRow.id == TrialRow.job_id)
)


@dataclass(frozen=True)
class TrialSummary:
    id: int
    experiment_id: int
    username: str
    number: int
    state: TrialState
    reason: str
    """Why it waits or how it ended, and what is wrong with its reports."""
    hyperparameters: dict[str, Any]
    seed: int
    step: int | None
    latest_value: float | None
    best_value: float | None
    restarts: int
    job_names: list[str]
    created_at: datetime
    ended_at: datetime | None


@dataclass(frozen=True)
class TrialQuery:
    experiment_id: int
    states: tuple[TrialState, ...] = ()
    order: TrialOrder = "id"
    """`best` puts NaN and infinity after all numbers, and those with no result after them."""
    limit: int = 100
    offset: int = 0


def list_trials(database: Database, query: TrialQuery) -> list[TrialSummary]:
    order = (sort_key(query.order), TrialRow.id)
    # Sorting ids alone keeps a late page of 100,000 trials quick.
    ids = _TRIALS.with_only_columns(TrialRow.id).where(*_filters(query)).order_by(*order)
    page = ids.limit(query.limit).offset(query.offset).correlate(None)
    with database.transaction() as session:
        rows = session.execute(_TRIALS.where(TrialRow.id.in_(page)).order_by(*order))
        return [_summarise(*row) for row in rows]


def count_trials(database: Database, query: TrialQuery) -> int:
    counting = _TRIALS.with_only_columns(func.count(TrialRow.id)).where(*_filters(query))
    with database.transaction() as session:
        return session.execute(counting).scalar_one()


def trial_summary(database: Database, trial_id: int) -> TrialSummary:
    with database.transaction() as session:
        if found := session.execute(_TRIALS.where(TrialRow.id == trial_id)).first():
            return _summarise(*found)
    raise no_trial(trial_id)


def _filters(query: TrialQuery) -> list[ColumnElement[bool]]:
    filters = [TrialRow.experiment_id == query.experiment_id]
    return [*filters, SHOWN_STATE.in_(query.states)] if query.states else filters


def _summarise(
    row: TrialRow, state: str, username: str, job_reason: str | None, job_retries: int | None
) -> TrialSummary:
    has_job = row.state == TrialState.RUNNING
    reason = row.reason or (job_reason if has_job else "")
    return TrialSummary(
        id=row.id,
        experiment_id=row.experiment_id,
        username=username,
        number=row.number,
        state=TrialState(state),
        reason=" ".join(filter(None, (reason, row.notice))),
        hyperparameters=row.hyperparameters,
        seed=row.seed,
        step=row.step,
        latest_value=row.latest_value,
        best_value=row.best_value,
        restarts=row.restarts + ((job_retries or 0) if has_job else 0),
        job_names=row.job_names,
        created_at=row.created_at,
        ended_at=row.ended_at,
    )
