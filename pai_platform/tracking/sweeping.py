"""Removing the files of checkpoints that were discarded, left half sent, or whose trial is gone."""

from sqlalchemy import delete, exists, select, update

from pai_platform.store import Database
from pai_platform.store.artifacts import ArtifactStore
from pai_platform.store.job_tables import AttemptRow
from pai_platform.store.tracking_tables import CheckpointRow, CheckpointState
from pai_platform.tracking.checkpoints import checkpoint_folder


def sweep(database: Database, artifacts: ArtifactStore) -> None:
    row, discarded = CheckpointRow, CheckpointState.DISCARDED
    may_go_on = exists().where(AttemptRow.id == row.attempt_id, AttemptRow.ended_at.is_(None))
    is_abandoned = (row.state == CheckpointState.ARRIVING) & ~may_go_on
    with database.transaction() as session:
        unwanted = update(row).where(is_abandoned | row.trial_id.is_(None))
        session.execute(unwanted.values(state=discarded))
        uuids = session.scalars(select(row.uuid).where(row.state == discarded)).all()
    # All of these first, so that a bucket which is away keeps none on the master's disk.
    for uuid in uuids:
        artifacts.local.delete(checkpoint_folder(uuid))
    for uuid in uuids:
        artifacts.delete(checkpoint_folder(uuid))
        with database.transaction() as session:
            session.execute(delete(row).where(row.uuid == uuid))
