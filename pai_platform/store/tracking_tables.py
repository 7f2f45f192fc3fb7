"""What trials report: metrics, and the index of their checkpoints."""

from datetime import datetime
from enum import StrEnum
from typing import Any
from uuid import UUID

from sqlalchemy import BigInteger, Double, ForeignKey, Identity, Index, UniqueConstraint, text
from sqlalchemy.dialects.postgresql import JSON
from sqlalchemy.orm import Mapped, mapped_column

from pai_platform.store.base import Base


class TrialRecordRow(Base):
    """Whoever writes a trial's metrics or checkpoints locks this row, after the experiment's."""

    __tablename__ = "trial_records"
    __table_args__ = (
        Index("ix_trial_records_unsettled", "trial_id", postgresql_where=text("NOT is_settled")),
    )

    trial_id: Mapped[int] = mapped_column(
        ForeignKey("trials.id", ondelete="CASCADE"), primary_key=True
    )
    has_new_checkpoint: Mapped[bool] = mapped_column(default=False)
    is_settled: Mapped[bool] = mapped_column(default=False)
    """Whether retention has looked at it since it ended."""
    log_key: Mapped[str] = mapped_column(default="")
    log_offset: Mapped[int] = mapped_column(BigInteger, default=0)
    """How far that log has been searched for metric lines."""
    log_has_fault: Mapped[bool] = mapped_column(default=False)
    """Whether the user has been told of a bad line in it."""


class SeriesRow(Base):
    __tablename__ = "metric_series"
    __table_args__ = (UniqueConstraint("trial_id", "group", "name"),)

    id: Mapped[int] = mapped_column(BigInteger, Identity(), primary_key=True)
    trial_id: Mapped[int] = mapped_column(ForeignKey("trials.id", ondelete="CASCADE"))
    group: Mapped[str]
    name: Mapped[str]
    points: Mapped[int] = mapped_column(default=0)


class PointRow(Base):
    """One for each step, so that what is sent or trained twice is not counted twice."""

    __tablename__ = "metric_points"

    series_id: Mapped[int] = mapped_column(
        ForeignKey("metric_series.id", ondelete="CASCADE"), primary_key=True
    )
    step: Mapped[int] = mapped_column(BigInteger, primary_key=True)
    value: Mapped[float] = mapped_column(Double)
    reported_at: Mapped[datetime]


class CheckpointState(StrEnum):
    """These values are stored."""

    ARRIVING = "arriving"
    SAVED = "saved"
    DISCARDED = "discarded"
    """Its files have yet to be removed."""


class CheckpointRow(Base):
    """It lasts until its files are gone, and so outlives a deleted trial."""

    __tablename__ = "checkpoints"
    __table_args__ = (
        Index(
            "ix_checkpoints_unsettled",
            "id",
            postgresql_where=text("state <> 'saved' OR trial_id IS NULL"),
        ),
    )

    id: Mapped[int] = mapped_column(BigInteger, Identity(), primary_key=True)
    uuid: Mapped[UUID] = mapped_column(unique=True)
    trial_id: Mapped[int | None] = mapped_column(
        ForeignKey("trials.id", ondelete="SET NULL"), index=True
    )
    attempt_id: Mapped[int] = mapped_column(BigInteger)
    """Of the one attempt that may add to it. Its job may have been deleted since."""
    state: Mapped[str]
    size: Mapped[int] = mapped_column(BigInteger, default=0)
    """Of its parts while they arrive, and then of its files."""
    step: Mapped[int | None] = mapped_column(BigInteger)
    saved_at: Mapped[datetime | None]
    notes: Mapped[dict[str, Any]] = mapped_column(JSON, default=dict)
    """The script's metadata."""
    files: Mapped[list[Any]] = mapped_column(JSON, default=list, deferred=True)
    """Each is a `pai_formats.checkpoints.SavedFile`."""


class PartRow(Base):
    __tablename__ = "checkpoint_parts"

    checkpoint_id: Mapped[int] = mapped_column(
        ForeignKey("checkpoints.id", ondelete="CASCADE"), primary_key=True
    )
    sha256: Mapped[str] = mapped_column(primary_key=True)
    size: Mapped[int]
