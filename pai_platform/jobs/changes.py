"""What an owner may do to a job once it is submitted."""

from sqlalchemy import delete
from sqlalchemy.orm import Session

from pai_platform.errors import ConflictJobError, InvalidParametersError
from pai_platform.jobs.rows import add_event, find_job, wake_controller
from pai_platform.jobs.states import State
from pai_platform.jobs.tasks import log_folder
from pai_platform.store import Database
from pai_platform.store.artifacts import ArtifactStore
from pai_platform.store.job_tables import JobRow

MAX_TAGS = 100
MAX_TAG_LENGTH = 255


def stop_job(database: Database, user: str, name: str, *, by: str) -> None:
    """Returns at once. A job that has ended, or is being stopped, is left as it is."""
    with database.transaction() as session:
        job = find_job(session, user, name, lock=True)
        request_stop(session, job, f"{by} asked to stop the job.")


def request_stop(session: Session, job: JobRow, why: str) -> None:
    """The caller holds the job's lock."""
    if job.completed_at or job.stop_requested:
        return
    job.stop_requested = True
    job.state = State.STOPPING
    add_event(session, job, "StopRequested", why)
    wake_controller(session, job)


def delete_job(database: Database, artifacts: ArtifactStore, user: str, name: str) -> None:
    """Erases a finished job and its logs, and frees its name. The usage ledger keeps its hours."""
    with database.transaction() as session:
        job = find_job(session, user, name, lock=True)
        if not job.completed_at:
            raise ConflictJobError(
                f"Job {user}~{name} is {job.state}. Stop it, and delete it once it has ended."
            )
        session.execute(delete(JobRow).where(JobRow.id == job.id))
    artifacts.delete(log_folder(job.key))


def add_tag(database: Database, user: str, name: str, tag: str) -> None:
    if not (0 < len(tag) <= MAX_TAG_LENGTH and tag.isprintable()):
        raise InvalidParametersError(f"A tag is 1 to {MAX_TAG_LENGTH} printable characters.")
    with database.transaction() as session:
        job = find_job(session, user, name, lock=True)
        if tag in job.tags:
            return
        if len(job.tags) >= MAX_TAGS:
            raise InvalidParametersError(f"A job has at most {MAX_TAGS} tags. Remove one first.")
        job.tags = [*job.tags, tag]


def remove_tag(database: Database, user: str, name: str, tag: str) -> bool:
    """Whether the job had the tag."""
    with database.transaction() as session:
        job = find_job(session, user, name, lock=True)
        had_it = tag in job.tags
        job.tags = [other for other in job.tags if other != tag]
        return had_it
