"""Each attempt has a token that is good for that attempt alone, for exactly as long as it lasts."""

import hmac
import re
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from pai_platform.errors import UnauthorizedUserError
from pai_platform.jobs.states import Outcome
from pai_platform.settings import Settings
from pai_platform.store import Database
from pai_platform.store.job_tables import AttemptRow, JobRow, RunRow

_TOKEN = re.compile(r"task\.([0-9a-f]{16})\.([0-9]{1,9})\.[0-9a-f]{64}")
_ENDED = "This attempt has ended or been replaced. The task must exit."


@dataclass(frozen=True)
class LiveAttempt:
    username: str
    job_name: str
    number: int
    preempted_at: datetime | None
    """When its tasks will get SIGTERM, if it has been warned."""
    id: int


def task_token(settings: Settings, job_key: str, attempt: int) -> str:
    claim = f"task.{job_key}.{attempt}"
    secret = settings.token_secret.get_secret_value().encode()
    return f"{claim}.{hmac.new(secret, claim.encode(), 'sha256').hexdigest()}"


def authenticate_task(database: Database, settings: Settings, token: str) -> LiveAttempt:
    """This is the fence: whatever a task reports or saves must pass here first."""
    parts = _TOKEN.fullmatch(token)
    if not parts or not hmac.compare_digest(token, task_token(settings, parts[1], int(parts[2]))):
        raise UnauthorizedUserError("This is not a task's token. Send the task's PAI_TASK_TOKEN.")
    deadline = (
        select(func.min(RunRow.end_after))
        .where(RunRow.attempt_id == AttemptRow.id, AttemptRow.outcome == Outcome.PREEMPTED)
        .scalar_subquery()
    )
    query = (
        select(JobRow.username, JobRow.name, AttemptRow.number, deadline, AttemptRow.id)
        .join(AttemptRow, AttemptRow.job_id == JobRow.id)
        .where(JobRow.key == parts[1], AttemptRow.number == int(parts[2]))
        .where(AttemptRow.ended_at.is_(None))
    )
    with database.transaction() as session:
        found = session.execute(query).first()
    if found is None:
        raise UnauthorizedUserError(_ENDED)
    return LiveAttempt(*found)


def require_live(session: Session, attempt: LiveAttempt) -> None:
    """The fence again, for a write that may have waited since for its body or for a lock."""
    query = select(AttemptRow.id).where(AttemptRow.id == attempt.id, AttemptRow.ended_at.is_(None))
    if session.scalar(query) is None:
        raise UnauthorizedUserError(_ENDED)
