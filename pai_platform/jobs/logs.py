"""Reading a task's output. A log only grows, so following it is reading on from the last end."""

from dataclasses import dataclass

from sqlalchemy import select

from pai_platform.errors import NoJobError, NoTaskError, NoTaskLogError
from pai_platform.jobs.rows import find_file, find_job, read_job
from pai_platform.jobs.tasks import log_key, tasks_of
from pai_platform.store import Database
from pai_platform.store.artifacts import ArtifactStore
from pai_platform.store.job_tables import AttemptRow, RunRow


@dataclass(frozen=True)
class LogAddress:
    """What is unset means the first role, the latest attempt and the task's latest run."""

    user: str
    name: str
    role: str | None = None
    index: int = 0
    attempt: int | None = None
    retry: int | None = None


@dataclass(frozen=True)
class LogChunk:
    content: bytes
    """Standard output and error together. It may begin or end inside a UTF-8 character."""
    offset: int
    """Where `content` begins."""
    size: int
    """Of the whole log so far."""
    is_final: bool
    """The log will not grow beyond `size`."""
    attempt: int
    retry: int
    """With `attempt`, which log this is. Name both to read on in the same one."""


def read_log(
    database: Database,
    artifacts: ArtifactStore,
    address: LogAddress,
    offset: int = 0,
    limit: int = 2**20,
) -> LogChunk:
    """A negative offset counts from the end. A task that has not started has an empty log."""
    with database.transaction() as session:
        job = find_job(session, address.user, address.name)
        tasks = tasks_of(read_job(find_file(session, job)))
        role = tasks[0].role.name if address.role is None else address.role
        task = next((t for t in tasks if (t.role.name, t.index) == (role, address.index)), None)
        if task is None:
            raise NoTaskError(f"Job {job.name} has no task {address.index} in a role {role}.")
        attempt = job.attempt_number if address.attempt is None else address.attempt
        if not 0 <= attempt <= job.attempt_number:
            raise NoJobError(f"Job {job.name} has attempts 0 to {job.attempt_number} only.")
        ends = session.scalars(
            select(RunRow.ended_at)
            .join(AttemptRow)
            .where(AttemptRow.job_id == job.id, AttemptRow.number == attempt)
            .where(RunRow.rank == task.rank)
            .order_by(RunRow.retry)
        ).all()

    latest = max(len(ends) - 1, 0)
    retry = latest if address.retry is None else address.retry
    if not 0 <= retry <= latest:
        raise NoTaskLogError(f"Task {task} of job {job.name} has runs 0 to {latest} only.")
    # A run ends only after its log is complete, so the size is read after the end is known.
    attempt_is_over = attempt < job.attempt_number or job.completed_at is not None
    is_final = attempt_is_over or (bool(ends) and ends[retry] is not None)
    key = log_key(job.key, attempt, task.rank, retry)
    size = artifacts.size(key) or 0
    start = max(size + offset, 0) if offset < 0 else min(offset, size)
    content = artifacts.read(key, start, min(limit, size - start))
    return LogChunk(content, start, size, is_final, attempt, retry)
