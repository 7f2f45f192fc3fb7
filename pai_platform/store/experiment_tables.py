"""Experiments and their trials. These rows are the whole state of a search."""

from datetime import datetime
from typing import Any

from sqlalchemy import BigInteger, Double, ForeignKey, Identity, Index, UniqueConstraint, text
from sqlalchemy.dialects.postgresql import ARRAY, JSON
from sqlalchemy.orm import Mapped, mapped_column

from pai_platform.store.base import Base

_UNFINISHED = text("ended_at IS NULL")


class ExperimentRow(Base):
    """Whoever changes an experiment or one of its trials locks this row first."""

    __tablename__ = "experiments"
    __table_args__ = (
        Index("ix_experiments_username", "username", "id"),
        Index("ix_experiments_unfinished", "id", postgresql_where=_UNFINISHED),
    )

    id: Mapped[int] = mapped_column(BigInteger, Identity(), primary_key=True)
    username: Mapped[str]
    uid: Mapped[int]
    """Of who created it. A later user of the same name has another."""
    name: Mapped[str]
    description: Mapped[str]
    labels: Mapped[list[str]]
    workspace: Mapped[str]
    project: Mapped[str]
    pool: Mapped[str]
    searcher: Mapped[str]
    metric: Mapped[str]
    smaller_is_better: Mapped[bool]
    max_trials: Mapped[int]
    code_sha256: Mapped[str | None]
    spec: Mapped[str] = mapped_column(deferred=True)
    """A `pai_formats.experiments.Experiment`, as JSON."""
    hidden_text: Mapped[str] = mapped_column(deferred=True)
    secrets: Mapped[str | None] = mapped_column(deferred=True)
    """A `JobSecrets`, as JSON. Erased when the experiment ends."""

    state: Mapped[str]
    reason: Mapped[str] = mapped_column(default="")
    has_news: Mapped[bool] = mapped_column(default=True)
    """It may have trials to start, although none of its jobs has ended."""
    created_at: Mapped[datetime]
    ended_at: Mapped[datetime | None]


class TrialRow(Base):
    __tablename__ = "trials"
    __table_args__ = (
        UniqueConstraint("experiment_id", "number"),
        Index("ix_trials_unfinished", "experiment_id", postgresql_where=_UNFINISHED),
    )

    id: Mapped[int] = mapped_column(BigInteger, Identity(), primary_key=True)
    experiment_id: Mapped[int] = mapped_column(ForeignKey("experiments.id", ondelete="CASCADE"))
    number: Mapped[int]
    """Its place in the search, from 0."""
    bracket: Mapped[int]
    seed: Mapped[int]
    # Not JSONB, which reorders keys and turns 1e20 into a whole number.
    point: Mapped[list[float]] = mapped_column(JSON)
    """Where it lies in the space: a number for each hyperparameter that varies."""
    hyperparameters: Mapped[dict[str, Any]] = mapped_column(JSON)

    state: Mapped[str]
    reason: Mapped[str] = mapped_column(default="")
    notice: Mapped[str] = mapped_column(default="")
    """What is wrong with its reports."""
    job_id: Mapped[int | None] = mapped_column(
        ForeignKey("jobs.id", ondelete="SET NULL"), unique=True
    )
    """Its latest job. It gets another each time that it resumes from a pause."""
    job_names: Mapped[list[str]] = mapped_column(default=list)
    restarts: Mapped[int] = mapped_column(default=0)
    """Those that its ended jobs have used."""
    is_listening: Mapped[bool] = mapped_column(default=False)
    """Its script asks whether to stop, so it needs no signal."""
    stop: Mapped[str | None]
    """Why its job has been told to end."""
    stop_by: Mapped[datetime | None]

    step: Mapped[int | None] = mapped_column(BigInteger)
    """Of its latest validation."""
    progress: Mapped[float] = mapped_column(Double, default=0)
    latest_value: Mapped[float | None] = mapped_column(Double)
    best_value: Mapped[float | None] = mapped_column(Double)
    score: Mapped[float | None] = mapped_column(Double)
    """`best_value` such that lower is better, with infinity for what is not finite."""
    rung_scores: Mapped[list[float]] = mapped_column(ARRAY(Double), default=list)
    """One for each rung that it has reached, so that it counts once at each."""
    created_at: Mapped[datetime]
    ended_at: Mapped[datetime | None]
