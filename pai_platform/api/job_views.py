"""Jobs in the shapes that OpenPAI's clients read."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Literal
from urllib.parse import quote, urlencode

from pai_formats.jobs import PRIORITY_CLASSES
from pai_platform import jobs
from pai_platform.api.job_states import Dialect, PaiState
from pai_platform.api.wire import Wire, milliseconds
from pai_platform.jobs import State

CLASS_OF_PRIORITY = {priority: name for name, priority in PRIORITY_CLASSES.items()}
EXIT_TYPES = {State.SUCCEEDED: "Succeeded", State.FAILED: "Failed", State.STOPPED: "Failed"}


class RetryDetails(Wire):
    user: int
    platform: int
    resource: int


class JobSummary(Wire):
    name: str
    username: str
    debug_id: str
    virtual_cluster: str
    state: PaiState
    sub_state: str
    execution_type: Literal["START", "STOP"]
    tags: list[str]
    job_priority: str | None
    retries: int
    retry_details: RetryDetails
    submission_time: int | None
    created_time: int | None
    launched_time: int | None
    completed_time: int | None
    app_exit_code: int | None
    total_gpu_number: int
    total_task_number: int
    total_task_role_number: int

    # OpenPAI has none of these.
    pool: str
    priority: int
    reason: str
    waiting_reason: str | None
    queue_position: int | None

    @classmethod
    def of(cls, job: jobs.JobSummary, dialect: Dialect) -> "JobSummary":
        state = dialect.states[job.state]
        return cls(
            name=job.name,
            username=job.username,
            debug_id=job.key,
            virtual_cluster=job.virtual_cluster,
            state=state,
            sub_state=dialect.sub_state(job.state),
            execution_type="STOP" if job.stop_requested else "START",
            tags=job.tags,
            job_priority=CLASS_OF_PRIORITY.get(job.priority),
            retries=job.attempt_number,
            retry_details=RetryDetails(
                user=job.user_retries, platform=job.platform_retries, resource=job.preemptions
            ),
            submission_time=milliseconds(job.submitted_at),
            created_time=milliseconds(job.submitted_at),
            launched_time=milliseconds(job.started_at),
            completed_time=milliseconds(job.completed_at),
            app_exit_code=dialect.exit_code(job.state, job.exit_code),
            total_gpu_number=job.gpu_count,
            total_task_number=job.task_count,
            total_task_role_number=job.role_count,
            pool=job.pool,
            priority=job.priority,
            reason=job.reason,
            waiting_reason=job.reason if state == "WAITING" else None,
            queue_position=job.queue_place if state == "WAITING" else None,
        )


class JobStatus(JobSummary):
    attempt_id: int
    attempt_state: PaiState
    app_id: str
    app_progress: int
    app_tracking_url: str
    app_created_time: int | None
    app_launched_time: int | None
    app_completed_time: int | None
    app_exit_diagnostics: str | None
    app_exit_type: str | None
    interactive: str | None

    # OpenPAI's clients expect these keys. `appExitDiagnostics` says it all, in words.
    app_exit_spec: None = None
    app_exit_messages: None = None
    app_exit_trigger_message: None = None
    app_exit_trigger_task_role_name: None = None
    app_exit_trigger_task_index: None = None


class TaskAttempt(Wire):
    attempt_id: int = 0
    attempt_state: PaiState
    current_attempt_created_time: int | None = None
    current_attempt_launched_time: int | None = None
    current_attempt_completed_time: int | None = None
    container_id: str | None = None
    container_ip: str | None = None
    container_node_name: str | None = None
    container_ports: dict[str, str] = {}  # noqa: RUF012
    container_gpus: None = None
    """Which cards a task has is known only on its machine."""
    container_log: str
    container_exit_code: int | None = None
    container_exit_diagnostics: str | None = None


class Task(Wire):
    task_index: int
    task_uid: str
    task_state: PaiState
    retries: int
    accountable_retries: int
    created_time: int | None
    launched_time: int | None
    completed_time: int | None


class TaskStatus(Task, TaskAttempt):
    """A task, with its latest attempt."""


class TaskRoleStatus(Wire):
    name: str


class TaskRole(Wire):
    task_role_status: TaskRoleStatus
    task_statuses: list[TaskStatus]


class JobDetail(Wire):
    name: str
    debug_id: str
    tags: list[str]
    job_status: JobStatus
    task_roles: dict[str, TaskRole]


@dataclass(frozen=True)
class DetailView:
    detail: jobs.JobDetail
    dialect: Dialect
    base_url: str
    """The server as the client reached it, with a final slash."""

    def job(self) -> JobDetail:
        job, attempt = self.detail.summary, self.detail.attempt
        status = JobStatus(
            **dict(JobSummary.of(job, self.dialect)),
            attempt_id=attempt.number,
            attempt_state=self.dialect.states[attempt.state],
            app_id=f"{job.key}-{attempt.number}",
            app_progress=int(attempt.ended_at is not None),
            app_tracking_url=job_url(self.base_url, job.username, job.name),
            app_created_time=milliseconds(attempt.created_at),
            app_launched_time=milliseconds(attempt.started_at),
            app_completed_time=milliseconds(attempt.ended_at),
            app_exit_diagnostics=attempt.message if attempt.ended_at else None,
            app_exit_type=EXIT_TYPES.get(attempt.state),
            interactive=self.detail.job.interactive,
        )
        return JobDetail(
            name=job.name,
            debug_id=job.key,
            tags=job.tags,
            job_status=status,
            task_roles=self.task_roles(),
        )

    def task_roles(self) -> dict[str, TaskRole]:
        statuses = defaultdict(list)
        for task in self.detail.tasks:
            latest = self.task_attempt(task, task.runs[-1] if task.runs else None)
            statuses[task.role].append(TaskStatus(**dict(self.task(task)), **dict(latest)))
        return {
            role: TaskRole(task_role_status=TaskRoleStatus(name=role), task_statuses=tasks)
            for role, tasks in statuses.items()
        }

    def task(self, task: jobs.TaskDetail) -> Task:
        job, attempt = self.detail.summary, self.detail.attempt
        return Task(
            task_index=task.index,
            task_uid=f"{job.key}-{attempt.number}-{task.role}-{task.index}",
            task_state=self.dialect.states[task.state],
            retries=len(task.runs[:-1]),
            accountable_retries=sum(run.outcome is jobs.Outcome.FAILED for run in task.runs[:-1]),
            created_time=milliseconds(attempt.created_at),
            launched_time=milliseconds(task.runs[0].started_at if task.runs else None),
            completed_time=milliseconds(task.runs[-1].ended_at if task.runs else None),
        )

    def task_attempt(self, task: jobs.TaskDetail, run: jobs.Run | None) -> TaskAttempt:
        job, attempt = self.detail.summary, self.detail.attempt.number
        address = jobs.LogAddress(
            job.username, job.name, task.role, task.index, attempt, run.retry if run else 0
        )
        log = log_url(self.base_url, address)
        if run is None:
            return TaskAttempt(attempt_state=self.dialect.states[task.state], container_log=log)
        return TaskAttempt(
            attempt_id=run.retry,
            attempt_state=self.dialect.states[run.state],
            current_attempt_created_time=milliseconds(run.placed_at),
            current_attempt_launched_time=milliseconds(run.started_at),
            current_attempt_completed_time=milliseconds(run.ended_at),
            container_id=run.pod,
            container_ip=run.address,
            container_node_name=run.node,
            container_ports={name: ",".join(map(str, ports)) for name, ports in run.ports.items()},
            container_log=log,
            container_exit_code=self.dialect.exit_code(run.state, run.exit_code),
            container_exit_diagnostics=run.message or None,
        )


def job_url(base_url: str, user: str, name: str) -> str:
    return f"{base_url}api/v2/jobs/{quote(f'{user}~{name}')}"


def log_url(base_url: str, log: jobs.LogAddress) -> str:
    query = {"role": log.role, "index": log.index, "attempt": log.attempt, "retry": log.retry}
    return f"{job_url(base_url, log.user, log.name)}/log?{urlencode(query)}"
