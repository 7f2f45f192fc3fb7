"""The one row of each trial on which its writers take turns."""

from collections.abc import Collection

from sqlalchemy import select
from sqlalchemy.dialects.postgresql import insert
from sqlalchemy.orm import Session

from pai_platform.store.tracking_tables import TrialRecordRow


def lock_record(session: Session, trial_id: int) -> TrialRecordRow:
    if record := session.get(TrialRecordRow, trial_id, with_for_update=True):
        return record
    session.execute(insert(TrialRecordRow).values(trial_id=trial_id).on_conflict_do_nothing())
    return session.get_one(TrialRecordRow, trial_id, with_for_update=True)


def uses_sdk(session: Session, trial_id: int) -> bool:
    """Whether its script can be asked to stop, rather than signalled."""
    record = session.get(TrialRecordRow, trial_id)
    return record is not None and record.uses_sdk


def reported_progress(session: Session, trial_ids: Collection[int]) -> dict[int, float]:
    """From 0 to 1, for those of the trials whose scripts have said."""
    query = select(TrialRecordRow.trial_id, TrialRecordRow.progress)
    rows = session.execute(query.where(TrialRecordRow.trial_id.in_(trial_ids)))
    return {trial_id: progress for trial_id, progress in rows if progress is not None}
