"""The first of `ranked_checkpoints`, found without ranking those of every trial."""

import math

from sqlalchemy import case, func, select
from sqlalchemy.orm import Session

from pai_platform.store.experiment_tables import ExperimentRow, TrialRow
from pai_platform.store.tracking_tables import CheckpointRow, CheckpointState
from pai_platform.tracking.checkpoints import Checkpoint, newest_first, ranked_checkpoints


def best_checkpoint(session: Session, experiment_id: int) -> Checkpoint | None:
    its_own = TrialRow.experiment_id == experiment_id
    savers = (
        select(TrialRow.id).join(CheckpointRow).where(CheckpointRow.state == CheckpointState.SAVED)
    )
    leader = session.scalar(savers.where(its_own).order_by(TrialRow.score).limit(1))
    if leader is None:
        return None
    sign = 1 if session.get_one(ExperimentRow, experiment_id).smaller_is_better else -1
    rivals = newest_first().where(its_own)
    for known in ranked_checkpoints(session, experiment_id, leader)[:1]:
        if known.metric is not None and math.isfinite(known.metric):
            # No checkpoint is better than its trial's best validation.
            rivals = rivals.where(func.coalesce(TrialRow.score, -math.inf) <= sign * known.metric)
    *_, metric = rivals.selected_columns
    score = case((func.abs(metric) >= math.inf, math.inf), else_=sign * metric)
    ranked = rivals.order_by(None).order_by(
        score.nulls_last(), CheckpointRow.saved_at.desc(), CheckpointRow.id.desc()
    )
    row = session.execute(ranked.limit(1)).first()
    return None if row is None else Checkpoint(*row)
