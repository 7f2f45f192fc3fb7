"""What a running task may ask, with its attempt's own token."""

from datetime import datetime
from typing import Annotated

from fastapi import Depends
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from pai_platform import jobs
from pai_platform.api.dependencies import ConfiguredDep, DatabaseDep
from pai_platform.api.wire import Wire, new_router

router = new_router("task")


def _live_attempt(
    database: DatabaseDep,
    settings: ConfiguredDep,
    bearer: Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))],
) -> jobs.LiveAttempt:
    return jobs.authenticate_task(database, settings, bearer.credentials if bearer else "")


LiveAttempt = Annotated[jobs.LiveAttempt, Depends(_live_attempt)]


class TaskStatus(Wire):
    username: str
    job_name: str
    attempt: int
    preemption_time: int | None


@router.get("/api/v2/task")
def get_task(attempt: LiveAttempt) -> TaskStatus:
    """Whether the attempt may go on. Once it has ended or been replaced, this answers 401."""
    return TaskStatus(
        username=attempt.username,
        job_name=attempt.job_name,
        attempt=attempt.number,
        preemption_time=_milliseconds(attempt.preempted_at),
    )


def _milliseconds(moment: datetime | None) -> int | None:
    return round(moment.timestamp() * 1000) if moment else None
