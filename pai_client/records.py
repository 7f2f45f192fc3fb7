"""What the server tells of jobs, as plain typed records."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal, Self

from pai_formats.problems import Problem

State = Literal["WAITING", "RUNNING", "STOPPING", "SUCCEEDED", "FAILED", "STOPPED"]
Json = Mapping[str, Any]


@dataclass(frozen=True)
class Submission:
    id: str
    """`user~name`."""
    warnings: tuple[Problem, ...]


@dataclass(frozen=True)
class JobSummary:
    id: str
    """`user~name`."""
    name: str
    user: str
    state: State
    virtual_cluster: str
    pool: str
    priority: int
    task_count: int
    gpu_count: int
    retries: int
    exit_code: int | None
    reason: str
    """Why it waits, or how it ended, in words."""
    queue_position: int | None
    submitted_at: datetime | None
    started_at: datetime | None
    ended_at: datetime | None

    @property
    def has_ended(self) -> bool:
        return self.state in ("SUCCEEDED", "FAILED", "STOPPED")

    @property
    def succeeded(self) -> bool:
        return self.state == "SUCCEEDED"


@dataclass(frozen=True)
class TaskStatus:
    role: str
    index: int
    state: State
    machine: str | None
    address: str | None
    retries: int
    exit_code: int | None

    @classmethod
    def from_json(cls, role: str, task: Json) -> Self:
        return cls(
            role=role,
            index=task["taskIndex"],
            state=task["taskState"],
            machine=task.get("containerNodeName"),
            address=task.get("containerIp"),
            retries=task.get("retries") or 0,
            exit_code=task.get("containerExitCode"),
        )


@dataclass(frozen=True)
class JobStatus(JobSummary):
    attempt: int
    """From 0. Each retry, preemption or lost machine starts another."""
    tasks: tuple[TaskStatus, ...]


@dataclass(frozen=True)
class Usage:
    name: str
    gpu_hours: float
    cpu_hours: float


def summary_from_json(job: Json) -> JobSummary:
    return JobSummary(
        id=f"{job['username']}~{job['name']}",
        name=job["name"],
        user=job["username"],
        state=job["state"],
        virtual_cluster=job["virtualCluster"],
        pool=job["pool"],
        priority=job["priority"],
        task_count=job["totalTaskNumber"],
        gpu_count=job["totalGpuNumber"],
        retries=job["retries"],
        exit_code=job.get("appExitCode"),
        reason=job["reason"],
        queue_position=job.get("queuePosition"),
        submitted_at=time_from_json(job.get("submissionTime")),
        started_at=time_from_json(job.get("launchedTime")),
        ended_at=time_from_json(job.get("completedTime")),
    )


def status_from_json(detail: Json) -> JobStatus:
    status = detail["jobStatus"]
    return JobStatus(
        **vars(summary_from_json(status)),
        attempt=status["attemptId"],
        tasks=tuple(
            TaskStatus.from_json(name, task)
            for name, role in detail["taskRoles"].items()
            for task in role["taskStatuses"]
        ),
    )


def time_from_json(milliseconds: int | None) -> datetime | None:
    return datetime.fromtimestamp(milliseconds / 1000, UTC) if milliseconds else None
