"""Finding, ranking and reading checkpoints. Only those that are whole can be seen."""

import math
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from uuid import UUID

from sqlalchemy import Select, case, func, literal, select
from sqlalchemy.orm import Session

from pai_formats.checkpoints import PART_BYTES, SavedFile
from pai_formats.metrics import VALIDATION
from pai_platform.errors import NoCheckpointError
from pai_platform.store.artifacts import ArtifactStore
from pai_platform.store.experiment_tables import ExperimentRow, TrialRow
from pai_platform.store.job_tables import AttemptRow
from pai_platform.store.tracking_tables import CheckpointRow, CheckpointState, PointRow, SeriesRow

_NEWEST = (CheckpointRow.saved_at.desc(), CheckpointRow.id.desc())


@dataclass(frozen=True)
class Checkpoint:
    uuid: UUID
    trial_id: int
    step: int
    size: int
    saved_at: datetime
    metadata: dict[str, Any]
    metric: float | None
    """The searcher's, from the validation of the same step."""


def ranked_checkpoints(
    session: Session,
    experiment_id: int,
    trial_id: int | None = None,
    *,
    limit: int | None = None,
    offset: int = 0,
    with_metadata: bool = True,
) -> list[Checkpoint]:
    """Best first; then those whose metric is not finite, then those with none. Ties: newest."""
    query = newest_first(with_metadata).where(TrialRow.experiment_id == experiment_id)
    if trial_id is not None:
        query = query.where(TrialRow.id == trial_id)
    metric = query.selected_columns.metric
    # As `Searcher.score` has it. For PostgreSQL, NaN is above infinity.
    score = case(
        (func.abs(metric) >= math.inf, math.inf),
        (ExperimentRow.smaller_is_better, metric),
        else_=-metric,
    )
    ranked = query.order_by(None).order_by(score.nulls_last(), *_NEWEST)
    return [Checkpoint(*row) for row in session.execute(ranked.limit(limit).offset(offset))]


def latest_checkpoint(session: Session, trial_id: int) -> Checkpoint | None:
    query = newest_first().where(CheckpointRow.trial_id == trial_id).limit(1)
    row = session.execute(query).first()
    return None if row is None else Checkpoint(*row)


def find_checkpoint(session: Session, uuid: UUID) -> Checkpoint:
    row = session.execute(newest_first().where(CheckpointRow.uuid == uuid)).first()
    if row is None:
        raise no_checkpoint(uuid)
    return Checkpoint(*row)


def checkpoint_files(session: Session, uuid: UUID) -> list[SavedFile]:
    files = session.scalar(select(CheckpointRow.files).where(CheckpointRow.uuid == uuid))
    if files is None:
        raise no_checkpoint(uuid)
    return [SavedFile(*file) for file in files]


def read_part(artifacts: ArtifactStore, uuid: UUID, sha256: str) -> bytes:
    if content := artifacts.read(part_key(uuid, sha256), 0, PART_BYTES):
        return content
    raise NoCheckpointError(f"The artifact store has no part {sha256} of checkpoint {uuid}.")


def checkpoint_folder(uuid: UUID) -> str:
    return f"checkpoints/{uuid}"


def part_key(uuid: UUID, sha256: str) -> str:
    return f"{checkpoint_folder(uuid)}/{sha256}"


def no_checkpoint(uuid: UUID) -> NoCheckpointError:
    return NoCheckpointError(
        f"There is no checkpoint {uuid}. The experiment's retention rules may have removed it."
    )


def newest_first(with_metadata: bool = True) -> Select[*tuple[Any, ...]]:
    row = CheckpointRow
    metric = (
        select(PointRow.value)
        .join(SeriesRow)
        .where(SeriesRow.trial_id == row.trial_id, PointRow.step == row.step)
        .where(SeriesRow.group == VALIDATION, SeriesRow.name == ExperimentRow.metric)
        # What an earlier attempt measured at this step is of a model that was lost.
        .where(PointRow.reported_at >= func.coalesce(AttemptRow.created_at, PointRow.reported_at))
        .label("metric")
    )
    notes = row.notes if with_metadata else literal({}, row.notes.type)
    return (
        select(row.uuid, row.trial_id, row.step, row.size, row.saved_at, notes, metric)
        .join(TrialRow, TrialRow.id == row.trial_id)
        .join(ExperimentRow, ExperimentRow.id == TrialRow.experiment_id)
        .outerjoin(AttemptRow, AttemptRow.id == row.attempt_id)
        .where(row.state == CheckpointState.SAVED)
        .order_by(*_NEWEST)
    )
