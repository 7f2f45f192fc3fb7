"""Experiments and their trials."""

from typing import Any

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import ARRAY, JSON

revision = "0004"
down_revision = "0003"

TIME = sa.DateTime(timezone=True)
UNFINISHED = sa.text("ended_at IS NULL")


def upgrade() -> None:
    op.create_table(
        "experiments",
        sa.Column("id", sa.BigInteger, sa.Identity(), primary_key=True),
        *_columns(sa.Text, "username", "name", "description", "workspace", "project", "pool"),
        *_columns(sa.Text, "searcher", "metric", "spec", "hidden_text", "state", "reason"),
        *_columns(sa.Text, "code_sha256", "secrets", nullable=True),
        *_columns(ARRAY(sa.Text), "labels"),
        *_columns(sa.Integer, "uid", "max_trials"),
        *_columns(sa.Boolean, "smaller_is_better", "has_news"),
        *_columns(TIME, "created_at"),
        *_columns(TIME, "ended_at", nullable=True),
        sa.Index("ix_experiments_username", "username", "id"),
        sa.Index("ix_experiments_unfinished", "id", postgresql_where=UNFINISHED),
    )
    experiment = sa.ForeignKey("experiments.id", ondelete="CASCADE")
    job = sa.ForeignKey("jobs.id", ondelete="SET NULL")
    op.create_table(
        "trials",
        sa.Column("id", sa.BigInteger, sa.Identity(), primary_key=True),
        sa.Column("experiment_id", sa.BigInteger, experiment, nullable=False),
        sa.Column("job_id", sa.BigInteger, job, unique=True),
        *_columns(sa.Integer, "number", "bracket", "seed", "restarts"),
        *_columns(JSON, "point", "hyperparameters"),
        *_columns(sa.Text, "state", "reason", "notice"),
        *_columns(sa.Text, "stop", nullable=True),
        *_columns(ARRAY(sa.Text), "job_names"),
        *_columns(sa.Boolean, "is_listening"),
        *_columns(sa.BigInteger, "step", nullable=True),
        *_columns(sa.Double, "progress"),
        *_columns(sa.Double, "latest_value", "best_value", "score", nullable=True),
        *_columns(ARRAY(sa.Double), "rung_scores"),
        *_columns(TIME, "created_at"),
        *_columns(TIME, "stop_by", "ended_at", nullable=True),
        sa.UniqueConstraint("experiment_id", "number"),
        sa.Index("ix_trials_unfinished", "experiment_id", postgresql_where=UNFINISHED),
    )


def _columns(kind: Any, *names: str, nullable: bool = False) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=nullable) for name in names]
