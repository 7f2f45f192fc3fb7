"""Which checkpoints stay. The rules apply as a search goes on, so that a long one fills no disk."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from uuid import UUID

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from pai_formats.experiments.model import Retention
from pai_platform import experiments
from pai_platform.store import Database
from pai_platform.store.experiment_tables import ExperimentRow, TrialRow
from pai_platform.store.tracking_tables import CheckpointRow, CheckpointState, TrialRecordRow
from pai_platform.tracking.checkpoints import Checkpoint, ranked_checkpoints


def apply_retention(database: Database) -> None:
    """To the experiments in which a trial has saved a checkpoint, or has ended."""
    has_news = (
        select(TrialRecordRow, TrialRow.experiment_id, TrialRow.ended_at)
        .join(TrialRow)
        .where(~TrialRecordRow.is_settled)
        .where(TrialRecordRow.has_new_checkpoint | TrialRow.ended_at.is_not(None))
    )
    with database.transaction() as session:
        ids = set(session.scalars(has_news.with_only_columns(TrialRow.experiment_id)))
    for experiment_id in ids:
        with database.transaction() as session:
            its_own = has_news.where(TrialRow.experiment_id == experiment_id)
            locked = its_own.with_for_update(of=TrialRecordRow, skip_locked=True)
            for record, _, ended_at in session.execute(locked).all():
                record.has_new_checkpoint, record.is_settled = False, ended_at is not None
            if experiment := session.get(ExperimentRow, experiment_id):
                _discard_unwanted(session, experiment)


def kept(ranked: Sequence[Checkpoint], rules: Retention, resumable: Collection[int]) -> set[UUID]:
    """A trial that may run again keeps its latest, whatever the rules say."""
    by_trial = defaultdict(list)
    for checkpoint in ranked:
        by_trial[checkpoint.trial_id].append(checkpoint)
    wanted = _validated(ranked)[: rules.save_experiment_best]
    for trial_id, own in by_trial.items():
        latest = max(rules.save_trial_latest, trial_id in resumable)
        wanted += sorted(own, key=lambda checkpoint: checkpoint.saved_at, reverse=True)[:latest]
        wanted += _validated(own)[: rules.save_trial_best]
    return {checkpoint.uuid for checkpoint in wanted}


def _discard_unwanted(session: Session, experiment: ExperimentRow) -> None:
    ranked = ranked_checkpoints(session, experiment.id, with_metadata=False)
    # Read second, it holds every trial that has a checkpoint above and may yet need it.
    unfinished = select(TrialRow.id).filter_by(experiment_id=experiment.id, ended_at=None)
    rules = experiments.read_experiment(experiment).retention
    wanted = kept(ranked, rules, set(session.scalars(unfinished)))
    for checkpoint in ranked:
        if checkpoint.uuid not in wanted:
            row = update(CheckpointRow).filter_by(uuid=checkpoint.uuid)
            session.execute(row.values(state=CheckpointState.DISCARDED))


def _validated(checkpoints: Sequence[Checkpoint]) -> list[Checkpoint]:
    return [checkpoint for checkpoint in checkpoints if checkpoint.metric is not None]
