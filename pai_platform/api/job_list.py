"""The job list: OpenPAI's filters, and an answer that is sent as it is made."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated

from fastapi import Response
from fastapi.responses import StreamingResponse
from pydantic import Field, TypeAdapter

from pai_formats.jobs import PRIORITY_CLASSES
from pai_platform import jobs
from pai_platform.api.access import Viewer
from pai_platform.api.job_states import STATES, Dialect
from pai_platform.api.job_views import JobSummary
from pai_platform.api.wire import Wire, comma_list
from pai_platform.errors import InvalidParametersError
from pai_platform.store import Database

BATCH = 1000
ORDERS: dict[str, jobs.Order] = {
    "submissionTime": "submitted",
    "completionTime": "completed",
    "jobName": "name",
    "username": "username",
    "vc": "virtual_cluster",
    "state": "state",
    "retries": "retries",
    "totalTaskNumber": "tasks",
    "totalGpuNumber": "gpus",
    "jobPriority": "priority",
}
_SUMMARIES = TypeAdapter(list[JobSummary])


class Selection(Wire):
    """Filters other than `keyword` take several values, joined by commas."""

    username: str = ""
    vc: str = ""
    state: str = ""
    job_priority: str = ""
    tags_contain: str = ""
    tags_not_contain: str = ""
    keyword: str = ""
    order: Annotated[str, Field(description=f"`FIELD,ASC|DESC`: {', '.join(ORDERS)}.")] = ""
    offset: Annotated[int, Field(ge=0, le=2**31)] = 0
    limit: Annotated[int, Field(ge=0, description="At most 50,000 are given.")] = 5000
    with_total_count: bool = False


class JobPage(Wire):
    total_count: int
    data: list[JobSummary]


def respond(database: Database, viewer: Viewer, wanted: Selection, dialect: Dialect) -> Response:
    query = _query(viewer, wanted, dialect)
    opening, closing = b"[", b"]"
    if wanted.with_total_count:
        total = jobs.count_jobs(database, query) if query else 0
        opening, closing = b'{"totalCount":%d,"data":[' % total, b"]}"
    batches = _batches(database, query, dialect) if query else iter(())
    # Read before the status line is sent, while a failure can still be told properly.
    first = next(batches, b"")

    def body() -> Iterator[bytes]:
        yield opening + first
        for batch in batches:
            yield b"," + batch
        yield closing

    return StreamingResponse(body(), media_type="application/json")


def _batches(database: Database, query: jobs.JobQuery, dialect: Dialect) -> Iterator[bytes]:
    """The largest page would take over 100 MB if it were made in one piece."""
    sent: set[int] = set()
    end = query.offset + query.limit
    for offset in range(query.offset, end, BATCH):
        found = jobs.list_jobs(
            database, replace(query, offset=offset, limit=min(BATCH, end - offset))
        )
        # A job submitted meanwhile pushes the last one of a batch into the next.
        if fresh := [job for job in found if job.id not in sent]:
            sent.update(job.id for job in fresh)
            summaries = [JobSummary.of(job, dialect) for job in fresh]
            yield _SUMMARIES.dump_json(summaries, by_alias=True)[1:-1]
        if len(found) < BATCH:
            return


def _query(viewer: Viewer, wanted: Selection, dialect: Dialect) -> jobs.JobQuery | None:
    """None if no job that the viewer may see can match."""
    order, descending = _order(wanted.order)
    priorities = tuple(map(_priority, comma_list(wanted.job_priority)))
    names = _state_names(wanted.state)
    states = tuple(state for state, name in dialect.states.items() if name in names)
    if names and not states:
        return None
    usernames = comma_list(wanted.username)
    if not viewer.sees_all:
        if viewer.username is None or (usernames and viewer.username not in usernames):
            return None
        usernames = (viewer.username,)
    return jobs.JobQuery(
        usernames=usernames,
        virtual_clusters=comma_list(wanted.vc),
        states=states,
        priorities=priorities,
        with_any_tag=comma_list(wanted.tags_contain),
        without_tags=comma_list(wanted.tags_not_contain),
        keyword=wanted.keyword,
        order=order,
        descending=descending,
        offset=wanted.offset,
        limit=min(wanted.limit, 50_000),
    )


def _state_names(text: str) -> tuple[str, ...]:
    names = comma_list(text.upper())
    for name in names:
        _require_among("state", name, [*dict.fromkeys(STATES.values()), "UNKNOWN"])
    return names


def _order(text: str) -> tuple[jobs.Order, bool]:
    field, _, direction = (text or "submissionTime,DESC").partition(",")
    direction = direction.strip().upper() or "ASC"
    _require_among("order", field, list(ORDERS))
    _require_among("order", direction, ["ASC", "DESC"])
    return ORDERS[field], direction == "DESC"


def _priority(name: str) -> int:
    _require_among("jobPriority", name, [*PRIORITY_CLASSES, "default"])
    return PRIORITY_CLASSES["test" if name == "default" else name]


def _require_among(parameter: str, value: str, known: list[str]) -> None:
    if value not in known:
        raise InvalidParametersError(f"{parameter}: {value!r} is not one of {', '.join(known)}.")
