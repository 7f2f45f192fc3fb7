"""Pages of experiments."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, fields
from datetime import datetime

from sqlalchemy import ColumnElement, case, func, select
from sqlalchemy.dialects.postgresql import distinct_on
from sqlalchemy.orm import Session

from pai_platform.experiments.rows import no_experiment
from pai_platform.experiments.states import ExperimentState, TrialState
from pai_platform.experiments.trial_listing import SHOWN_STATE
from pai_platform.store import Database
from pai_platform.store.experiment_tables import ExperimentRow, TrialRow
from pai_platform.store.job_tables import JobRow


@dataclass(frozen=True)
class ExperimentSummary:
    id: int
    username: str
    name: str
    description: str
    labels: list[str]
    workspace: str
    project: str
    state: ExperimentState
    reason: str
    """Why it is held up, or how it ended."""
    pool: str
    searcher: str
    metric: str
    smaller_is_better: bool
    max_trials: int
    code_sha256: str | None
    created_at: datetime
    ended_at: datetime | None
    progress: float
    trial_counts: dict[TrialState, int]
    best_trial_id: int | None
    best_value: float | None


@dataclass(frozen=True)
class ExperimentQuery:
    """An empty filter lets every experiment through."""

    ids: tuple[int, ...] = ()
    usernames: tuple[str, ...] = ()
    states: tuple[ExperimentState, ...] = ()
    keyword: str = ""
    newest_first: bool = True
    limit: int = 100
    offset: int = 0


def list_experiments(database: Database, query: ExperimentQuery) -> list[ExperimentSummary]:
    order = ExperimentRow.id.desc() if query.newest_first else ExperimentRow.id.asc()
    page = select(ExperimentRow).where(*_filters(query)).order_by(order)
    with database.transaction() as session:
        rows = session.scalars(page.limit(query.limit).offset(query.offset)).all()
        return _summarise(session, rows)


def count_experiments(database: Database, query: ExperimentQuery) -> int:
    with database.transaction() as session:
        counting = select(func.count(ExperimentRow.id)).where(*_filters(query))
        return session.execute(counting).scalar_one()


def experiment_summary(database: Database, experiment_id: int) -> ExperimentSummary:
    if found := list_experiments(database, ExperimentQuery(ids=(experiment_id,))):
        return found[0]
    raise no_experiment(experiment_id)


def experiment_config(database: Database, experiment_id: int) -> str:
    """Its file, with the secrets hidden."""
    with database.transaction() as session:
        return session.get_one(ExperimentRow, experiment_id).hidden_text


def _filters(query: ExperimentQuery) -> list[ColumnElement[bool]]:
    among = (
        (ExperimentRow.id, query.ids),
        (ExperimentRow.username, query.usernames),
        (ExperimentRow.state, query.states),
    )
    named = ExperimentRow.name.icontains(query.keyword, autoescape=True)
    filters: list[ColumnElement[bool]] = [column.in_(values) for column, values in among if values]
    return [*filters, named] if query.keyword else filters


def _summarise(session: Session, rows: Sequence[ExperimentRow]) -> list[ExperimentSummary]:
    theirs = TrialRow.experiment_id.in_([row.id for row in rows])
    done = case((TrialRow.ended_at.is_(None), TrialRow.progress), else_=1)
    counts: defaultdict[int, dict[TrialState, int]] = defaultdict(dict)
    work: defaultdict[int, float] = defaultdict(float)
    for experiment_id, state, count, amount in session.execute(
        select(TrialRow.experiment_id, SHOWN_STATE, func.count(), func.sum(done))
        .outerjoin(JobRow, JobRow.id == TrialRow.job_id)
        .where(theirs)
        .group_by(TrialRow.experiment_id, SHOWN_STATE)
    ):
        counts[experiment_id][TrialState(state)] = count
        work[experiment_id] += 0 if state in (TrialState.INVALID, TrialState.CANCELED) else amount
    best = {
        experiment_id: (trial_id, value)
        for experiment_id, trial_id, value in session.execute(
            select(TrialRow.experiment_id, TrialRow.id, TrialRow.best_value)
            .where(theirs, TrialRow.score.is_not(None))
            .ext(distinct_on(TrialRow.experiment_id))
            .order_by(TrialRow.experiment_id, TrialRow.score, TrialRow.id)
        )
    }
    names = {field.name for field in fields(ExperimentSummary)} - {"state"}
    stored = [name for name in names if hasattr(ExperimentRow, name)]
    return [
        ExperimentSummary(
            **{name: getattr(row, name) for name in stored},
            state=ExperimentState(row.state),
            progress=1 if row.state == ExperimentState.COMPLETED else work[row.id] / row.max_trials,
            trial_counts=counts[row.id],
            best_trial_id=best.get(row.id, (None, None))[0],
            best_value=best.get(row.id, (None, None))[1],
        )
        for row in rows
    ]
