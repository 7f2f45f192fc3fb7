"""Saving a checkpoint: its parts arrive one by one, and then one commit makes it exist.

Both steps need the lock of the trial's record, and both are safe to repeat.
"""

import io
from collections.abc import Sequence
from typing import Any
from uuid import UUID

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from pai_formats.checkpoints import MAX_BYTES, SavedFile, too_large
from pai_formats.sizes import readable
from pai_platform.errors import (
    ConflictCheckpointError,
    InvalidParametersError,
    PayloadTooLargeError,
    UnavailableError,
)
from pai_platform.store import utc_now
from pai_platform.store.artifacts import ArtifactStore
from pai_platform.store.tracking_tables import CheckpointRow, CheckpointState, PartRow
from pai_platform.tracking.checkpoints import part_key

SPARE_DISK_BYTES = 2 * 2**30
"""The master's disk also holds the database and etcd, which must never find it full."""


def claim(session: Session, trial_id: int, attempt_id: int, uuid: UUID) -> CheckpointRow:
    query = select(CheckpointRow).where(CheckpointRow.uuid == uuid).with_for_update()
    checkpoint = session.scalar(query)
    if checkpoint is None:
        checkpoint = CheckpointRow(
            uuid=uuid, trial_id=trial_id, attempt_id=attempt_id, state=CheckpointState.ARRIVING
        )
        session.add(checkpoint)
        session.flush()
    if checkpoint.attempt_id != attempt_id:
        raise ConflictCheckpointError(f"Checkpoint {uuid} is another attempt's. Save a new one.")
    return checkpoint


def store_part(
    session: Session,
    artifacts: ArtifactStore,
    checkpoint: CheckpointRow,
    sha256: str,
    content: bytes,
) -> None:
    uuid = checkpoint.uuid
    if session.get(PartRow, (checkpoint.id, sha256)):
        return
    if checkpoint.state != CheckpointState.ARRIVING:
        raise ConflictCheckpointError(f"Checkpoint {uuid} is closed. Save a new one.")
    if checkpoint.size + len(content) > MAX_BYTES:
        raise PayloadTooLargeError(str(too_large()))
    if (free := artifacts.local.free_bytes()) < SPARE_DISK_BYTES:
        raise UnavailableError(
            f"The master's disk has only {readable(free)} free, so it takes no checkpoints. "
            "Delete old experiments, or ask an admin for room."
        )
    artifacts.local.put(part_key(uuid, sha256), io.BytesIO(content), durably=True)
    checkpoint.size += len(content)
    session.add(PartRow(checkpoint_id=checkpoint.id, sha256=sha256, size=len(content)))


def commit(
    session: Session,
    checkpoint: CheckpointRow,
    step: int,
    files: Sequence[SavedFile],
    metadata: dict[str, Any],
) -> None:
    if checkpoint.state != CheckpointState.ARRIVING:
        return
    query = select(PartRow.sha256, PartRow.size).where(PartRow.checkpoint_id == checkpoint.id)
    sizes = dict(session.execute(query).all())
    for file in files:
        arrived = [sizes[part] for part in file.parts if part in sizes]
        if len(arrived) < len(file.parts) or sum(arrived) != file.size:
            raise InvalidParametersError(
                f"{file.path!r} did not arrive whole, so the checkpoint is not saved. "
                "Close each file before the `with` block ends."
            )
    # The step's validation can speak for one model only.
    session.execute(
        update(CheckpointRow)
        .where(CheckpointRow.trial_id == checkpoint.trial_id, CheckpointRow.step == step)
        .values(state=CheckpointState.DISCARDED)
    )
    checkpoint.state, checkpoint.step, checkpoint.saved_at = CheckpointState.SAVED, step, utc_now()
    checkpoint.files, checkpoint.notes = list(files), metadata
    checkpoint.size = sum(file.size for file in files)
