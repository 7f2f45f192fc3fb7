"""What has happened to a job: its events, its attempts, and those of its tasks."""

from typing import Literal

from fastapi import Response
from fastapi.responses import PlainTextResponse

from pai_formats.jobs import MAX_TASKS
from pai_platform import jobs
from pai_platform.api.dependencies import DatabaseDep
from pai_platform.api.job_access import JobName, ReadableJob
from pai_platform.api.job_reading import JobReader, JobReaderDep
from pai_platform.api.job_states import V2, PaiState
from pai_platform.api.job_views import (
    EXIT_TYPES,
    DetailView,
    JobDetail,
    Task,
    TaskAttempt,
    TaskRole,
)
from pai_platform.api.wire import Wire, milliseconds, new_router
from pai_platform.errors import NoTaskError

router = new_router("jobs")

TASK_PATH = "/{job}/attempts/{attempt}/taskRoles/{role}/taskIndex/{index}/attempts"
MOST_ATTEMPTS_WITH_TASKS = 20

EventType = Literal["Normal", "Warning"]


class Event(Wire):
    uid: str
    framework_name: str
    type: EventType
    reason: str
    message: str
    first_timestamp: str
    last_timestamp: str
    # OpenPAI's events are those of pods. Ours are the whole job's.
    pod_uid: str = ""
    taskrole_name: str = ""
    task_name: str = ""
    task_index: int = 0
    count: int = 1
    source_component: str = "paictl"
    source_host: None = None


class Events(Wire):
    total_count: int
    data: list[Event]


class JobAttempt(Wire):
    job_name: str
    user_name: str
    framework_name: str
    uid: str
    attempt_index: int
    is_latest: bool
    state: PaiState
    origin_state: str
    job_started_time: int | None
    attempt_started_time: int | None
    attempt_completed_time: int | None
    exit_code: int | None
    exit_phrase: str | None
    exit_type: str | None
    app_exit_diagnostics: str | None
    total_gpu_number: int
    total_task_number: int
    total_task_role_number: int
    task_roles: dict[str, TaskRole]


class TaskHistory(Task):
    username: str
    job_name: str
    job_attempt_id: int
    task_role_name: str
    attempts: list[TaskAttempt]


@router.get("/{job}/events")
def list_events(name: ReadableJob, database: DatabaseDep, type: EventType | None = None) -> Events:
    """Oldest first."""
    events = [_event(name, event) for event in jobs.job_events(database, name.user, name.name)]
    chosen = [event for event in events if type in (None, event.type)]
    return Events(total_count=len(chosen), data=chosen)


@router.get("/{job}/attempts/{attempt}", response_model=JobDetail)
async def read_job_at_attempt(name: ReadableJob, attempt: int, reader: JobReaderDep) -> Response:
    return await reader.answer(name, lambda: reader.view(name, attempt).job())


@router.get("/{job}/job-attempts", response_model=list[JobAttempt])
async def list_attempts(name: ReadableJob, reader: JobReaderDep) -> Response:
    """Newest first. Only the latest few have their `taskRoles` filled in."""
    return await reader.answer(name, lambda: _attempts(reader, name))


@router.get("/{job}/job-attempts/healthz", response_class=PlainTextResponse)
def history_is_kept(_: ReadableJob) -> str:
    """OpenPAI's clients ask this first, for there the history was optional."""
    return "ok"


@router.get("/{job}/job-attempts/{attempt}", response_model=JobAttempt)
async def read_attempt(name: ReadableJob, attempt: int, reader: JobReaderDep) -> Response:
    return await reader.answer(name, lambda: _attempt_with_tasks(reader.view(name, attempt)))


@router.get(TASK_PATH, response_model=TaskHistory)
async def read_task(
    name: ReadableJob, attempt: int, role: str, index: int, reader: JobReaderDep
) -> Response:
    return await reader.answer(name, lambda: _task(reader.view(name, attempt), role, index))


def _task(view: DetailView, role: str, index: int) -> TaskHistory:
    job = view.detail.summary
    task = next((t for t in view.detail.tasks if (t.role, t.index) == (role, index)), None)
    if task is None:
        raise NoTaskError(f"Job {job.name} has no task {index} in a role {role}.")
    return TaskHistory(
        **dict(view.task(task)),
        username=job.username,
        job_name=job.name,
        job_attempt_id=view.detail.attempt.number,
        task_role_name=role,
        attempts=[view.task_attempt(task, run) for run in reversed(task.runs)],
    )


def _attempts(reader: JobReader, name: JobName) -> list[JobAttempt]:
    job = jobs.job_summary(reader.database, name.user, name.name)
    attempts = jobs.job_attempts(reader.database, name.user, name.name)[::-1]
    few = min(MOST_ATTEMPTS_WITH_TASKS, MAX_TASKS // job.task_count)
    return [
        *(_attempt_with_tasks(reader.view(name, attempt.number)) for attempt in attempts[:few]),
        *(_attempt(job, attempt, roles={}) for attempt in attempts[few:]),
    ]


def _attempt_with_tasks(view: DetailView) -> JobAttempt:
    return _attempt(view.detail.summary, view.detail.attempt, view.task_roles())


def _event(name: JobName, event: jobs.Event) -> Event:
    return Event(
        uid=str(event.id),
        framework_name=str(name),
        type="Warning" if event.is_warning else "Normal",
        reason=event.reason,
        message=event.message,
        first_timestamp=event.at.isoformat(),
        last_timestamp=event.at.isoformat(),
    )


def _attempt(job: jobs.JobSummary, attempt: jobs.Attempt, roles: dict[str, TaskRole]) -> JobAttempt:
    return JobAttempt(
        job_name=job.name,
        user_name=job.username,
        framework_name=f"{job.username}~{job.name}",
        uid=f"{job.key}-{attempt.number}",
        attempt_index=attempt.number,
        is_latest=attempt.number == job.attempt_number,
        state=V2.states[attempt.state],
        origin_state=V2.sub_state(attempt.state),
        job_started_time=milliseconds(job.submitted_at),
        attempt_started_time=milliseconds(attempt.started_at),
        attempt_completed_time=milliseconds(attempt.ended_at),
        exit_code=V2.exit_code(attempt.state, attempt.exit_code),
        exit_phrase=attempt.outcome,
        exit_type=EXIT_TYPES.get(attempt.state),
        app_exit_diagnostics=attempt.message if attempt.ended_at else None,
        total_gpu_number=job.gpu_count,
        total_task_number=job.task_count,
        total_task_role_number=job.role_count,
        task_roles=roles,
    )
