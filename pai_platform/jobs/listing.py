"""Pages of the job list."""

from dataclasses import dataclass, fields
from datetime import datetime
from typing import Literal

from sqlalchemy import ColumnElement, func, select

from pai_platform.jobs.states import Outcome, State
from pai_platform.store import Database
from pai_platform.store.job_tables import JobRow

Order = Literal[
    "submitted",
    "completed",
    "name",
    "username",
    "virtual_cluster",
    "state",
    "retries",
    "tasks",
    "gpus",
    "priority",
    "queue_place",
]

_ORDER_COLUMNS = {
    "submitted": JobRow.id,
    "completed": JobRow.completed_at,
    "name": JobRow.name,
    "username": JobRow.username,
    "virtual_cluster": JobRow.virtual_cluster,
    "state": JobRow.state,
    "retries": JobRow.attempt_number,
    "tasks": JobRow.task_count,
    "gpus": JobRow.gpu_count,
    "priority": JobRow.priority,
    "queue_place": JobRow.queue_place,
}


@dataclass(frozen=True, slots=True)
class JobSummary:
    id: int
    key: str
    username: str
    name: str
    origin: str
    virtual_cluster: str
    pool: str
    priority: int
    role_count: int
    task_count: int
    gpu_count: int
    tags: list[str]
    stop_requested: bool
    state: State
    reason: str
    """Why it is queued, starting or stopping, or how it ended. Usually empty while it runs."""
    queue_place: int | None
    outcome: Outcome | None
    exit_code: int | None
    """Of the task that decided the outcome, if a command's exit did."""
    attempt_number: int
    """Of the latest attempt, from 0: the sum of the three counts below."""
    user_retries: int
    platform_retries: int
    preemptions: int
    submitted_at: datetime
    started_at: datetime | None
    completed_at: datetime | None


@dataclass(frozen=True)
class JobQuery:
    """An empty filter lets every job through."""

    usernames: tuple[str, ...] = ()
    names: tuple[str, ...] = ()
    virtual_clusters: tuple[str, ...] = ()
    pools: tuple[str, ...] = ()
    states: tuple[State, ...] = ()
    priorities: tuple[int, ...] = ()
    with_any_tag: tuple[str, ...] = ()
    without_tags: tuple[str, ...] = ()
    keyword: str = ""
    """Part of the job's, the user's or the virtual cluster's name, in any case."""
    order: Order = "submitted"
    descending: bool = True
    offset: int = 0
    limit: int = 100


_SUMMARY_FIELDS = tuple(field.name for field in fields(JobSummary))


def list_jobs(database: Database, query: JobQuery) -> list[JobSummary]:
    order = [_ORDER_COLUMNS[query.order]]
    if query.order != "submitted":
        order.append(JobRow.id)
    statement = (
        select(*(getattr(JobRow, name) for name in _SUMMARY_FIELDS))
        .where(*_filters(query))
        .order_by(*(column.desc() if query.descending else column.asc() for column in order))
        .offset(query.offset)
        .limit(query.limit)
    )
    with database.transaction() as session:
        return [summarise(row) for row in session.execute(statement)]


def count_jobs(database: Database, query: JobQuery) -> int:
    """Of all pages."""
    with database.transaction() as session:
        statement = select(func.count()).select_from(JobRow).where(*_filters(query))
        return session.execute(statement).scalar_one()


def summarise(row: object) -> JobSummary:
    values = {name: getattr(row, name) for name in _SUMMARY_FIELDS}
    values["state"] = State(values["state"])
    values["outcome"] = values["outcome"] and Outcome(values["outcome"])
    return JobSummary(**values)


def _filters(query: JobQuery) -> list[ColumnElement[bool]]:
    choices = (
        (JobRow.username, query.usernames),
        (JobRow.name, query.names),
        (JobRow.virtual_cluster, query.virtual_clusters),
        (JobRow.pool, query.pools),
        (JobRow.state, query.states),
        (JobRow.priority, query.priorities),
    )
    filters: list[ColumnElement[bool]] = [
        column.in_(values) for column, values in choices if values
    ]
    if query.with_any_tag:
        filters.append(JobRow.tags.overlap(list(query.with_any_tag)))
    if query.without_tags:
        filters.append(~JobRow.tags.overlap(list(query.without_tags)))
    if query.keyword:
        # Names are ASCII, and PostgreSQL folds case several times faster when it knows that.
        names = (JobRow.name + "\n" + JobRow.username + "\n" + JobRow.virtual_cluster).self_group()
        filters.append(
            func.lower(names.collate("C")).contains(query.keyword.lower(), autoescape=True)
        )
    return filters
