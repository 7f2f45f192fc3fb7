"""Look-ups and small writes that the job services share."""

from typing import NoReturn

from sqlalchemy import bindparam, func, select
from sqlalchemy.orm import Session

from pai_formats.jobs import Job
from pai_platform.errors import NoJobError
from pai_platform.store import utc_now
from pai_platform.store.job_tables import AttemptRow, EventRow, JobFileRow, JobRow

CHANNEL = "jobs"
NOTIFY = select(func.pg_notify(CHANNEL, bindparam("key")))
"""Wakes the controller for the job of that key."""


def find_job(session: Session, user: str, name: str, *, lock: bool = False) -> JobRow:
    query = select(JobRow).where(JobRow.username == user, JobRow.name == name)
    # FOR NO KEY UPDATE lets the controller go on adding events and attempts meanwhile.
    job = session.scalar(query.with_for_update(key_share=True) if lock else query)
    if job is None:
        raise NoJobError(f"Job {user}~{name} is not found.")
    return job


def find_attempt(session: Session, job: JobRow, number: int | None) -> AttemptRow:
    if number is None:
        number = job.attempt_number
    if not 0 <= number <= job.attempt_number:
        raise NoJobError(
            f"Job {job.username}~{job.name} has no attempt {number}: "
            f"its attempts are 0 to {job.attempt_number}."
        )
    query = select(AttemptRow).where(AttemptRow.job_id == job.id, AttemptRow.number == number)
    return session.scalar(query) or _deleted_meanwhile(job)


def find_file(session: Session, job: JobRow) -> JobFileRow:
    return session.get(JobFileRow, job.id) or _deleted_meanwhile(job)


def read_job(file: JobFileRow) -> Job:
    return Job.model_validate_json(file.job)


def add_event(
    session: Session, job: JobRow, reason: str, message: str, *, warning: bool = False
) -> None:
    session.add(
        EventRow(
            job_id=job.id,
            attempt=job.attempt_number,
            at=utc_now(),
            is_warning=warning,
            reason=reason,
            message=message,
        )
    )


def wake_controller(session: Session, job: JobRow) -> None:
    """PostgreSQL delivers this when the transaction commits."""
    session.execute(NOTIFY, {"key": job.key})


def _deleted_meanwhile(job: JobRow) -> NoReturn:
    raise NoJobError(f"Job {job.username}~{job.name} has just been deleted.")
