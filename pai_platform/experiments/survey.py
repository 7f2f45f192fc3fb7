"""A search as a whole: what varies, which trials to watch, and where its trials lie."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from pai_formats.experiments.model import Choice, Range
from pai_platform.experiments.rows import no_experiment, no_trial, read_spec
from pai_platform.experiments.searchers.space import Point, Space
from pai_platform.experiments.states import TrialState
from pai_platform.store.experiment_tables import ExperimentRow, TrialRow

LEADERS = 8
_BEST_FIRST = (TrialRow.score.nulls_last(), TrialRow.id)


@dataclass(frozen=True)
class ExperimentHead:
    """What can be told of it without counting its trials."""

    id: int
    username: str
    has_ended: bool


@dataclass(frozen=True)
class Placed:
    trial_id: int
    point: Point
    best_value: float | None


def experiment_head(session: Session, experiment_id: int) -> ExperimentHead:
    if row := session.get(ExperimentRow, experiment_id):
        return ExperimentHead(row.id, row.username, row.ended_at is not None)
    raise no_experiment(experiment_id)


def axes_of(session: Session, experiment_id: int) -> list[Choice | Range]:
    spec = session.scalar(select(ExperimentRow.spec).filter_by(id=experiment_id))
    if spec is None:
        raise no_experiment(experiment_id)
    return Space(read_spec(spec).hyperparameters).axes


def trials_to_watch(session: Session, experiment_id: int, wanted: Sequence[int]) -> list[int]:
    """Those that are wanted. With none, the best, among which up to half are running."""
    trials = select(TrialRow.id).filter_by(experiment_id=experiment_id).order_by(*_BEST_FIRST)
    if wanted:
        found = list(session.scalars(trials.where(TrialRow.id.in_(wanted))))
        if strangers := set(wanted) - set(found):
            raise no_trial(min(strangers))
        return found
    running = trials.where(TrialRow.ended_at.is_(None), TrialRow.state == TrialState.RUNNING)
    both = (*session.scalars(running.limit(LEADERS // 2)), *session.scalars(trials.limit(LEADERS)))
    return list(dict.fromkeys(both))[:LEADERS]


def sample_trials(session: Session, experiment_id: int, limit: int) -> tuple[int, list[Placed]]:
    """How many trials have a result, and up to `limit` of them, best first.

    A quarter of the room is for the best. The rest are drawn by their seeds, so that they stay the
    same from one call to the next and follow no pattern of a grid.
    """
    scored = (TrialRow.experiment_id == experiment_id, TrialRow.score.is_not(None))
    total = session.execute(select(func.count()).where(*scored)).scalar_one()
    ids = select(TrialRow.id).where(*scored)
    chosen = list(session.scalars(ids.order_by(*_BEST_FIRST).limit(limit // 4 + 1)))
    drawn = session.scalars(ids.order_by(func.hashint4(TrialRow.seed), TrialRow.id).limit(limit))
    chosen = list(dict.fromkeys((*chosen, *drawn)))[:limit]
    query = select(TrialRow.id, TrialRow.point, TrialRow.best_value).where(TrialRow.id.in_(chosen))
    return total, [Placed(*row) for row in session.execute(query.order_by(*_BEST_FIRST))]
