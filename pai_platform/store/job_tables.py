"""Jobs, their attempts and tasks, the machines that run them, and what they used."""

from datetime import datetime
from typing import Any

from sqlalchemy import BigInteger, ForeignKey, Identity, Index, UniqueConstraint, text
from sqlalchemy.dialects.postgresql import JSONB
from sqlalchemy.orm import Mapped, mapped_column, relationship

from pai_platform.store.base import Base, utc_now


class JobRow(Base):
    """Kept narrow, since lists scan it. Only the controller changes a job's progress."""

    __tablename__ = "jobs"
    __table_args__ = (
        UniqueConstraint("name", "username"),
        Index("ix_jobs_username", "username", "id"),
        Index("ix_jobs_completed_at", "completed_at", "id"),
        Index("ix_jobs_unfinished", "id", postgresql_where=text("completed_at IS NULL")),
    )

    id: Mapped[int] = mapped_column(BigInteger, Identity(), primary_key=True)
    key: Mapped[str] = mapped_column(unique=True)
    """Random. It names the job's pods and logs, which may outlive the database and its ids."""
    username: Mapped[str]
    uid: Mapped[int | None]
    """Of who submitted it. A later user of the same name has another, and another home."""
    name: Mapped[str]
    origin: Mapped[str]
    virtual_cluster: Mapped[str]
    pool: Mapped[str]
    priority: Mapped[int]
    role_count: Mapped[int]
    task_count: Mapped[int]
    gpu_count: Mapped[int]
    code_sha256: Mapped[str | None]
    tags: Mapped[list[str]] = mapped_column(default=list)
    stop_requested: Mapped[bool] = mapped_column(default=False)

    state: Mapped[str]
    reason: Mapped[str] = mapped_column(default="")
    queue_place: Mapped[int | None]
    outcome: Mapped[str | None]
    exit_code: Mapped[int | None]
    attempt_number: Mapped[int] = mapped_column(default=0)
    user_retries: Mapped[int] = mapped_column(default=0)
    platform_retries: Mapped[int] = mapped_column(default=0)
    preemptions: Mapped[int] = mapped_column(default=0)
    submitted_at: Mapped[datetime]
    started_at: Mapped[datetime | None]
    completed_at: Mapped[datetime | None]


class JobFileRow(Base):
    __tablename__ = "job_files"

    job_id: Mapped[int] = mapped_column(ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True)
    job: Mapped[str]
    """A `pai_formats.jobs.Job`, as JSON."""
    hidden_text: Mapped[str] = mapped_column(deferred=True)
    secrets: Mapped[str | None]
    """A `JobSecrets`, as JSON. Erased when the job ends."""


class AttemptRow(Base):
    """One try of a whole job. The first is made with the job."""

    __tablename__ = "attempts"
    __table_args__ = (UniqueConstraint("job_id", "number"),)

    id: Mapped[int] = mapped_column(BigInteger, Identity(), primary_key=True)
    job_id: Mapped[int] = mapped_column(ForeignKey("jobs.id", ondelete="CASCADE"))
    number: Mapped[int]
    created_at: Mapped[datetime]
    not_before: Mapped[datetime]
    started_at: Mapped[datetime | None]
    ended_at: Mapped[datetime | None]
    outcome: Mapped[str | None]
    """Set when the attempt begins to end, and final once `ended_at` is."""
    exit_code: Mapped[int | None]
    message: Mapped[str] = mapped_column(default="")
    idle_since: Mapped[datetime | None]
    """From then until `idle_seen_at`, all of its cards were measured to be idle."""
    idle_seen_at: Mapped[datetime | None]
    idle_warned_at: Mapped[datetime | None]
    runs: Mapped[list["RunRow"]] = relationship(
        lazy="selectin", order_by="RunRow.id", passive_deletes=True
    )


class UsageRow(Base):
    """The ledger: what one run of a task held, and for how long. It outlives its job."""

    __tablename__ = "usage"

    id: Mapped[int] = mapped_column(BigInteger, Identity(), primary_key=True)
    username: Mapped[str]
    job_name: Mapped[str]
    virtual_cluster: Mapped[str]
    pool: Mapped[str]
    node: Mapped[str]
    """The agent."""
    gpus: Mapped[int]
    cpus: Mapped[int]
    memory_mib: Mapped[int]
    since: Mapped[datetime]
    until: Mapped[datetime | None] = mapped_column(index=True)


class RunRow(Base):
    """One pod: one run of one task. It holds its place on `node` until `ended_at`."""

    __tablename__ = "runs"
    __table_args__ = (UniqueConstraint("attempt_id", "rank", "retry"),)

    id: Mapped[int] = mapped_column(BigInteger, Identity(), primary_key=True)
    attempt_id: Mapped[int] = mapped_column(ForeignKey("attempts.id", ondelete="CASCADE"))
    usage_id: Mapped[int] = mapped_column(ForeignKey("usage.id"))
    rank: Mapped[int]
    """The task's position in the job, counting through the roles as the file lists them."""
    retry: Mapped[int]
    node: Mapped[str]
    ports: Mapped[dict[str, list[int]]] = mapped_column(JSONB)
    pod_uid: Mapped[str | None]
    address: Mapped[str | None]
    placed_at: Mapped[datetime]
    started_at: Mapped[datetime | None]
    ended_at: Mapped[datetime | None]
    outcome: Mapped[str | None]
    """Set when the run ends or is condemned, and final once `ended_at` is."""
    exit_code: Mapped[int | None]
    message: Mapped[str] = mapped_column(default="")
    end_after: Mapped[datetime | None]
    """When a condemned run's pod is to be deleted."""
    preempted_for: Mapped[str | None]
    met_full_disk: Mapped[bool | None]
    """kubelet evicted it because its machine's disk was nearly full."""
    usage: Mapped[UsageRow] = relationship(lazy="joined")

    @property
    def agent(self) -> str:
        """Whose room it holds on the machine `node`."""
        return self.usage.node


class EventRow(Base):
    __tablename__ = "job_events"

    id: Mapped[int] = mapped_column(BigInteger, Identity(), primary_key=True)
    job_id: Mapped[int] = mapped_column(ForeignKey("jobs.id", ondelete="CASCADE"), index=True)
    attempt: Mapped[int]
    at: Mapped[datetime]
    is_warning: Mapped[bool]
    reason: Mapped[str]
    message: Mapped[str]


class NodeRow(Base):
    """An agent, which is a worker or a part of one, and a node to the scheduler.

    It is as the controller last saw it, so that the REST server needs no Kubernetes.
    """

    __tablename__ = "nodes"

    name: Mapped[str] = mapped_column(primary_key=True)
    machine: Mapped[str] = mapped_column(default=lambda row: row.get_current_parameters()["name"])
    address: Mapped[str] = mapped_column(default="")
    registered_at: Mapped[datetime] = mapped_column(default=utc_now)
    slot_type: Mapped[str] = mapped_column(
        default=lambda row: "cuda" if row.get_current_parameters()["gpus"] else "cpu"
    )
    cards: Mapped[list[dict[str, Any]]] = mapped_column(JSONB, default=list)
    """Each a `pai_formats.gpus.Slot`. Only paictl's own device plugin tells of them."""
    is_draining: Mapped[bool] = mapped_column(default=False)
    pool: Mapped[str]
    machine_type: Mapped[str]
    gpu_type: Mapped[str]
    gpus: Mapped[int]
    cpu_millis: Mapped[int]
    memory_mib: Mapped[int]
    pods: Mapped[int]
    unavailable: Mapped[str]
    faults: Mapped[int] = mapped_column(default=0)
    """In a row: a task that starts there clears the count."""
    last_fault: Mapped[str] = mapped_column(default="")
    quarantined_until: Mapped[datetime | None]
