"""Which checkpoints stay. The rules apply at each new one, so a long search fills no disk."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from uuid import UUID

from sqlalchemy import update
from sqlalchemy.orm import Session

from pai_platform.store.tracking_tables import CheckpointRow
from pai_platform.tracking.checkpoints import Checkpoint, CheckpointState, ranked_checkpoints


@dataclass(frozen=True)
class Retention:
    metric: str
    smaller_is_better: bool
    experiment_best: int
    trial_best: int
    trial_latest: int


def apply_retention(
    session: Session, trial_ids: Collection[int], rules: Retention, resumable: Collection[int]
) -> None:
    """For all the trials of one experiment. The files are removed later, by the sweeper."""
    ranked = ranked_checkpoints(session, trial_ids, rules.metric, rules.smaller_is_better)
    unwanted = {checkpoint.uuid for checkpoint in ranked} - _kept(ranked, rules, resumable)
    if unwanted:
        rows = update(CheckpointRow).where(CheckpointRow.uuid.in_(unwanted))
        session.execute(rows.values(state=CheckpointState.DISCARDED))


def _kept(ranked: Sequence[Checkpoint], rules: Retention, resumable: Collection[int]) -> set[UUID]:
    by_trial = defaultdict(list)
    for checkpoint in ranked:
        by_trial[checkpoint.trial_id].append(checkpoint)
    kept = _validated(ranked)[: rules.experiment_best]
    for trial_id, own in by_trial.items():
        latest = max(rules.trial_latest, trial_id in resumable)
        kept += sorted(own, key=lambda checkpoint: checkpoint.saved_at, reverse=True)[:latest]
        kept += _validated(own)[: rules.trial_best]
    return {checkpoint.uuid for checkpoint in kept}


def _validated(checkpoints: Sequence[Checkpoint]) -> list[Checkpoint]:
    return [checkpoint for checkpoint in checkpoints if checkpoint.metric is not None]
