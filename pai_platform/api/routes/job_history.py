"""What has happened to a job: its events, its attempts, and those of its tasks."""

from typing import Literal

from fastapi import Request
from fastapi.responses import PlainTextResponse

from pai_platform import jobs
from pai_platform.api.dependencies import DatabaseDep
from pai_platform.api.job_access import JobName, ReadableJob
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
MOST_TASKS_LISTED = 10_000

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


@router.get("/{job}/attempts/{attempt}")
def read_job_at_attempt(
    name: ReadableJob, attempt: int, request: Request, database: DatabaseDep
) -> JobDetail:
    return _view(request, database, name, attempt).job()


@router.get("/{job}/job-attempts")
def list_attempts(name: ReadableJob, request: Request, database: DatabaseDep) -> list[JobAttempt]:
    """Newest first. Only the latest few have their `taskRoles` filled in."""
    job = jobs.job_summary(database, name.user, name.name)
    with_tasks = min(MOST_ATTEMPTS_WITH_TASKS, MOST_TASKS_LISTED // job.task_count)
    attempts = jobs.job_attempts(database, name.user, name.name)[::-1]
    return [
        *(read_attempt(name, each.number, request, database) for each in attempts[:with_tasks]),
        *(_attempt(job, each, {}) for each in attempts[with_tasks:]),
    ]


@router.get("/{job}/job-attempts/healthz", response_class=PlainTextResponse)
def history_is_kept(_: ReadableJob) -> str:
    """OpenPAI's clients ask this first, for there the history was optional."""
    return "ok"


@router.get("/{job}/job-attempts/{attempt}")
def read_attempt(
    name: ReadableJob, attempt: int, request: Request, database: DatabaseDep
) -> JobAttempt:
    view = _view(request, database, name, attempt)
    return _attempt(view.detail.summary, view.detail.attempt, view.task_roles())


@router.get(TASK_PATH)
def read_task(
    name: ReadableJob, attempt: int, role: str, index: int, request: Request, database: DatabaseDep
) -> TaskHistory:
    view = _view(request, database, name, attempt)
    task = next((t for t in view.detail.tasks if (t.role, t.index) == (role, index)), None)
    if task is None:
        raise NoTaskError(f"Job {name} has no task {index} in a role {role}.")
    return TaskHistory(
        **dict(view.task(task)),
        username=name.user,
        job_name=name.name,
        job_attempt_id=attempt,
        task_role_name=role,
        attempts=[view.task_attempt(task, run) for run in reversed(task.runs)],
    )


def _view(request: Request, database: DatabaseDep, name: JobName, attempt: int) -> DetailView:
    detail = jobs.job_detail(database, name.user, name.name, attempt)
    return DetailView(detail, V2, str(request.base_url))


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
