"""The one row of each trial on which its writers take turns."""

from sqlalchemy.dialects.postgresql import insert
from sqlalchemy.orm import Session

from pai_platform.store.tracking_tables import TrialRecordRow


def lock_record(session: Session, trial_id: int) -> TrialRecordRow:
    """Whoever needs the experiment's lock too takes that first."""
    record = session.get(TrialRecordRow, trial_id, with_for_update=True, populate_existing=True)
    if record:
        return record
    session.execute(insert(TrialRecordRow).values(trial_id=trial_id).on_conflict_do_nothing())
    return session.get_one(TrialRecordRow, trial_id, with_for_update=True)
