"""Trials' metrics and checkpoints."""

from typing import Any

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import JSON

revision = "0005"
down_revision = "0004"

TIME = sa.DateTime(timezone=True)


def upgrade() -> None:
    op.create_table(
        "trial_records",
        _part_of("trials", "trial_id", primary_key=True),
        sa.Column("has_new_checkpoint", sa.Boolean, nullable=False),
        sa.Column("is_settled", sa.Boolean, nullable=False),
        sa.Column("log_key", sa.Text, nullable=False),
        sa.Column("log_offset", sa.BigInteger, nullable=False),
        sa.Column("log_has_fault", sa.Boolean, nullable=False),
        sa.Index(
            "ix_trial_records_unsettled", "trial_id", postgresql_where=sa.text("NOT is_settled")
        ),
    )
    op.create_table(
        "metric_series",
        sa.Column("id", sa.BigInteger, sa.Identity(), primary_key=True),
        _part_of("trials", "trial_id"),
        sa.Column("group", sa.Text, nullable=False),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("points", sa.Integer, nullable=False),
        sa.UniqueConstraint("trial_id", "group", "name"),
    )
    op.create_table(
        "metric_points",
        _part_of("metric_series", "series_id", primary_key=True),
        sa.Column("step", sa.BigInteger, primary_key=True),
        sa.Column("value", sa.Double, nullable=False),
        sa.Column("reported_at", TIME, nullable=False),
    )
    op.create_table(
        "checkpoints",
        sa.Column("id", sa.BigInteger, sa.Identity(), primary_key=True),
        sa.Column("uuid", sa.Uuid, nullable=False, unique=True),
        sa.Column(
            "trial_id", sa.BigInteger, sa.ForeignKey("trials.id", ondelete="SET NULL"), index=True
        ),
        sa.Column("attempt_id", sa.BigInteger, nullable=False),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("size", sa.BigInteger, nullable=False),
        sa.Column("step", sa.BigInteger),
        sa.Column("saved_at", TIME),
        sa.Column("notes", JSON, nullable=False),
        sa.Column("files", JSON, nullable=False),
        sa.Index(
            "ix_checkpoints_unsettled",
            "id",
            postgresql_where=sa.text("state <> 'saved' OR trial_id IS NULL"),
        ),
    )
    op.create_table(
        "checkpoint_parts",
        _part_of("checkpoints", "checkpoint_id", primary_key=True),
        sa.Column("sha256", sa.Text, primary_key=True),
        sa.Column("size", sa.Integer, nullable=False),
    )


def _part_of(table: str, name: str, **options: Any) -> sa.Column[int]:
    owner = sa.ForeignKey(f"{table}.id", ondelete="CASCADE")
    return sa.Column(name, sa.BigInteger, owner, nullable=False, **options)
