"""Jobs, attempts, runs, events, nodes and the usage ledger."""

from typing import Any

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import ARRAY, JSONB

revision = "0002"
down_revision = "0001"

TIME = sa.DateTime(timezone=True)


def upgrade() -> None:
    op.create_table(
        "jobs",
        _id(),
        sa.Column("key", sa.Text, nullable=False, unique=True),
        *_required(sa.Text, "username", "name", "origin", "virtual_cluster", "pool"),
        *_required(sa.Integer, "priority", "role_count", "task_count", "gpu_count"),
        *_optional(sa.Text, "code_sha256", "outcome"),
        *_required(ARRAY(sa.Text), "tags"),
        *_required(sa.Boolean, "stop_requested"),
        *_required(sa.Text, "state", "reason"),
        *_optional(sa.Integer, "uid", "queue_place", "exit_code"),
        *_required(sa.Integer, "attempt_number", "user_retries", "platform_retries", "preemptions"),
        *_required(TIME, "submitted_at"),
        *_optional(TIME, "started_at", "completed_at"),
        sa.UniqueConstraint("name", "username"),
        sa.Index("ix_jobs_username", "username", "id"),
        sa.Index("ix_jobs_completed_at", "completed_at", "id"),
        sa.Index("ix_jobs_unfinished", "id", postgresql_where=sa.text("completed_at IS NULL")),
    )
    op.create_table(
        "job_files",
        _part_of("jobs", "job_id", primary_key=True),
        *_required(sa.Text, "job", "hidden_text"),
        *_optional(sa.Text, "secrets"),
    )
    op.create_table(
        "attempts",
        _id(),
        _part_of("jobs", "job_id"),
        *_required(sa.Integer, "number"),
        *_required(TIME, "created_at", "not_before"),
        *_optional(TIME, "started_at", "ended_at"),
        *_optional(sa.Text, "outcome"),
        *_optional(sa.Integer, "exit_code"),
        *_required(sa.Text, "message"),
        sa.UniqueConstraint("job_id", "number"),
    )
    op.create_table(
        "usage",
        _id(),
        *_required(sa.Text, "username", "job_name", "virtual_cluster", "pool", "node"),
        *_required(sa.Integer, "gpus", "cpus", "memory_mib"),
        *_required(TIME, "since"),
        sa.Column("until", TIME, index=True),
    )
    op.create_table(
        "runs",
        _id(),
        _part_of("attempts", "attempt_id"),
        sa.Column("usage_id", sa.BigInteger, sa.ForeignKey("usage.id"), nullable=False),
        *_required(sa.Integer, "rank", "retry"),
        *_required(sa.Text, "node", "message"),
        *_required(JSONB, "ports"),
        *_required(TIME, "placed_at"),
        *_optional(TIME, "started_at", "ended_at", "end_after"),
        *_optional(sa.Text, "pod_uid", "address", "outcome", "preempted_for"),
        *_optional(sa.Integer, "exit_code"),
        sa.UniqueConstraint("attempt_id", "rank", "retry"),
    )
    op.create_table(
        "job_events",
        _id(),
        _part_of("jobs", "job_id", index=True),
        *_required(sa.Integer, "attempt"),
        *_required(TIME, "at"),
        *_required(sa.Boolean, "is_warning"),
        *_required(sa.Text, "reason", "message"),
    )
    op.create_table(
        "nodes",
        sa.Column("name", sa.Text, primary_key=True),
        *_required(sa.Text, "pool", "machine_type", "gpu_type", "unavailable", "last_fault"),
        *_required(sa.Integer, "gpus", "cpu_millis", "memory_mib", "pods", "faults"),
        *_optional(TIME, "quarantined_until"),
    )


def _id() -> sa.Column[int]:
    return sa.Column("id", sa.BigInteger, sa.Identity(), primary_key=True)


def _part_of(table: str, name: str, **options: Any) -> sa.Column[int]:
    owner = sa.ForeignKey(f"{table}.id", ondelete="CASCADE")
    return sa.Column(name, sa.BigInteger, owner, nullable=False, **options)


def _required(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name in names]


def _optional(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind) for name in names]
