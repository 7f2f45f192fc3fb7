"""Everything about one job. All of these raise `NoJobError` if there is no such job."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import select
from sqlalchemy.orm import raiseload

from pai_formats.jobs import Job
from pai_platform.jobs.listing import JobSummary, summarise
from pai_platform.jobs.rows import find_attempt, find_file, find_job, read_job
from pai_platform.jobs.states import Outcome, State
from pai_platform.jobs.tasks import RENDEZVOUS, Task, pod_name, tasks_of
from pai_platform.store import Database
from pai_platform.store.job_tables import AttemptRow, EventRow, JobRow, RunRow


@dataclass(frozen=True)
class Attempt:
    number: int
    state: State
    outcome: Outcome | None
    exit_code: int | None
    message: str
    created_at: datetime
    started_at: datetime | None
    ended_at: datetime | None


@dataclass(frozen=True)
class Run:
    """One pod of a task."""

    retry: int
    state: State
    outcome: Outcome | None
    exit_code: int | None
    message: str
    pod: str
    node: str
    address: str | None
    ports: dict[str, list[int]]
    placed_at: datetime
    started_at: datetime | None
    ended_at: datetime | None


@dataclass(frozen=True)
class TaskDetail:
    role: str
    index: int
    state: State
    runs: tuple[Run, ...]
    """Oldest first. None while it is queued, and several only if the job is not a gang."""


@dataclass(frozen=True)
class JobDetail:
    summary: JobSummary
    job: Job
    attempt: Attempt
    tasks: tuple[TaskDetail, ...]


@dataclass(frozen=True)
class Event:
    id: int
    attempt: int
    at: datetime
    is_warning: bool
    reason: str
    """One word for programs, such as `Preempted`."""
    message: str


def job_summary(database: Database, user: str, name: str) -> JobSummary:
    with database.transaction() as session:
        return summarise(find_job(session, user, name))


def job_detail(database: Database, user: str, name: str, attempt: int | None = None) -> JobDetail:
    """With the tasks of the given attempt, or else of the latest."""
    with database.transaction() as session:
        row = find_job(session, user, name)
        chosen = find_attempt(session, row, attempt)
        job = read_job(find_file(session, row))
    runs: dict[int, list[Run]] = defaultdict(list)
    for run in chosen.runs:
        runs[run.rank].append(_run(row, chosen, run))
    tasks = tuple(_task(task, chosen, runs[task.rank]) for task in tasks_of(job))
    return JobDetail(summarise(row), job, _attempt(row, chosen), tasks)


def job_attempts(database: Database, user: str, name: str) -> list[Attempt]:
    """Oldest first."""
    with database.transaction() as session:
        row = find_job(session, user, name)
        query = select(AttemptRow).where(AttemptRow.job_id == row.id).order_by(AttemptRow.number)
        attempts = session.scalars(query.options(raiseload(AttemptRow.runs)))
        return [_attempt(row, attempt) for attempt in attempts]


def job_config(database: Database, user: str, name: str) -> str:
    """The job's file, with its secrets hidden."""
    with database.transaction() as session:
        return find_file(session, find_job(session, user, name)).hidden_text


def job_events(database: Database, user: str, name: str) -> list[Event]:
    """Oldest first."""
    with database.transaction() as session:
        row = find_job(session, user, name)
        query = select(EventRow).where(EventRow.job_id == row.id).order_by(EventRow.id)
        return [
            Event(event.id, event.attempt, event.at, event.is_warning, event.reason, event.message)
            for event in session.scalars(query)
        ]


def _attempt(job: JobRow, attempt: AttemptRow) -> Attempt:
    outcome = Outcome(attempt.outcome) if attempt.outcome and attempt.ended_at else None
    return Attempt(
        number=attempt.number,
        state=outcome.final_state if outcome else State(job.state),
        outcome=outcome,
        exit_code=attempt.exit_code,
        message=attempt.message or job.reason,
        created_at=attempt.created_at,
        started_at=attempt.started_at,
        ended_at=attempt.ended_at,
    )


def _task(task: Task, attempt: AttemptRow, runs: list[Run]) -> TaskDetail:
    never_placed = State.STOPPED if attempt.outcome else State.QUEUED
    state = runs[-1].state if runs else never_placed
    return TaskDetail(task.role.name, task.index, state, tuple(runs))


def _run(job: JobRow, attempt: AttemptRow, run: RunRow) -> Run:
    outcome = Outcome(run.outcome) if run.outcome and run.ended_at else None
    if outcome:
        state = outcome.final_state
    elif run.end_after:
        state = State.STOPPING
    else:
        state = State.RUNNING if run.started_at else State.STARTING
    return Run(
        retry=run.retry,
        state=state,
        outcome=outcome,
        exit_code=run.exit_code,
        message=run.message,
        pod=pod_name(job.key, attempt.number, run.rank, run.retry),
        node=run.node,
        address=run.address,
        ports={label: ports for label, ports in run.ports.items() if label != RENDEZVOUS},
        placed_at=run.placed_at,
        started_at=run.started_at,
        ended_at=run.ended_at,
    )
