"""The checkpoint of an earlier trial, from which an experiment's trials are to begin."""

from uuid import UUID

from sqlalchemy import select
from sqlalchemy.orm import Session

from pai_formats.experiments.model import Searcher
from pai_platform.errors import InvalidParametersError
from pai_platform.store.experiment_tables import ExperimentRow, TrialRow
from pai_platform.store.tracking_tables import CheckpointRow, CheckpointState


def source_checkpoint(session: Session, searcher: Searcher, username: str) -> UUID | None:
    """None if the file names no source. Another user's is refused as if it did not exist."""
    if searcher.source_trial_id is not None:
        named, is_named = "`source_trial_id`", TrialRow.id == searcher.source_trial_id
    elif searcher.source_checkpoint_uuid is not None:
        named = "`source_checkpoint_uuid`"
        is_named = CheckpointRow.uuid == _uuid(searcher.source_checkpoint_uuid)
    else:
        return None
    found = session.scalar(
        select(CheckpointRow.uuid)
        .join(TrialRow, TrialRow.id == CheckpointRow.trial_id)
        .join(ExperimentRow, ExperimentRow.id == TrialRow.experiment_id)
        .where(is_named, ExperimentRow.username == username)
        .where(CheckpointRow.state == CheckpointState.SAVED)
        .order_by(CheckpointRow.saved_at.desc())
        .limit(1)
    )
    if found is None:
        raise InvalidParametersError(
            f"{named} leads to no checkpoint of {username}'s on this cluster. "
            "`pai trial checkpoints TRIAL` lists those that a trial still has."
        )
    return found


def _uuid(text: str) -> UUID | None:
    try:
        return UUID(text)
    except ValueError:
        return None
