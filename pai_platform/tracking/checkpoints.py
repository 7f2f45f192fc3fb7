"""Finding, ranking and reading checkpoints. Only those that are whole can be seen."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import Any
from uuid import UUID

from sqlalchemy import Select, select
from sqlalchemy.orm import Session

from pai_formats.checkpoints import PART_BYTES, SavedFile
from pai_formats.metrics import VALIDATION, rank
from pai_platform.errors import NoCheckpointError
from pai_platform.store.artifacts import ArtifactStore
from pai_platform.store.tracking_tables import CheckpointRow, PointRow, SeriesRow

FOLDER = "checkpoints"


class CheckpointState(StrEnum):
    """These values are stored."""

    ARRIVING = "arriving"
    SAVED = "saved"
    DISCARDED = "discarded"
    """Its files have yet to be removed."""


@dataclass(frozen=True)
class Checkpoint:
    uuid: UUID
    trial_id: int
    step: int
    size: int
    saved_at: datetime
    metadata: dict[str, Any]
    metric: float | None = None
    """The searcher's, from the validation of the same step. Only a ranked checkpoint has it."""


def ranked_checkpoints(
    session: Session, trial_ids: Collection[int], metric: str, smaller_is_better: bool
) -> list[Checkpoint]:
    """Best first; then those whose metric is not finite, then those with none. Ties: newest."""
    value = (
        select(PointRow.value)
        .join(SeriesRow)
        .where(SeriesRow.trial_id == CheckpointRow.trial_id, PointRow.step == CheckpointRow.step)
        .where(SeriesRow.group == VALIDATION, SeriesRow.name == metric)
        .scalar_subquery()
    )
    query = _newest_first().add_columns(value).where(CheckpointRow.trial_id.in_(trial_ids))
    found = [Checkpoint(*row) for row in session.execute(query)]
    return sorted(found, key=lambda checkpoint: rank(checkpoint.metric, smaller_is_better))


def latest_checkpoint(session: Session, trial_id: int) -> Checkpoint | None:
    query = _newest_first().where(CheckpointRow.trial_id == trial_id).limit(1)
    row = session.execute(query).first()
    return None if row is None else Checkpoint(*row)


def find_checkpoint(session: Session, uuid: UUID) -> Checkpoint:
    row = session.execute(_newest_first().where(CheckpointRow.uuid == uuid)).first()
    if row is None:
        raise _no_checkpoint(uuid)
    return Checkpoint(*row)


def checkpoint_files(session: Session, uuid: UUID) -> list[SavedFile]:
    files = session.scalar(select(CheckpointRow.files).where(CheckpointRow.uuid == uuid))
    if files is None:
        raise _no_checkpoint(uuid)
    return [SavedFile(*file) for file in files]


def read_part(artifacts: ArtifactStore, uuid: UUID, sha256: str) -> bytes:
    if content := artifacts.read(part_key(uuid, sha256), 0, PART_BYTES):
        return content
    raise NoCheckpointError(f"The artifact store has no part {sha256} of checkpoint {uuid}.")


def checkpoint_folder(uuid: UUID) -> str:
    return f"{FOLDER}/{uuid}"


def part_key(uuid: UUID, sha256: str) -> str:
    return f"{checkpoint_folder(uuid)}/{sha256}"


def _newest_first() -> Select[Any]:
    row = CheckpointRow
    return (
        select(row.uuid, row.trial_id, row.step, row.size, row.saved_at, row.notes)
        .where(row.state == CheckpointState.SAVED, row.trial_id.is_not(None))
        .order_by(row.saved_at.desc(), row.id.desc())
    )


def _no_checkpoint(uuid: UUID) -> NoCheckpointError:
    return NoCheckpointError(
        f"There is no checkpoint {uuid}. The experiment's retention rules may have removed it."
    )
