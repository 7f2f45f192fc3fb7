"""The job list: OpenPAI's filters, and an answer that is sent as it is made."""

from collections.abc import AsyncIterator
from dataclasses import replace
from typing import Annotated

from fastapi import Response
from fastapi.responses import StreamingResponse
from pydantic import Field, TypeAdapter

from pai_formats.jobs import PRIORITY_CLASSES
from pai_platform import jobs
from pai_platform.api import heavy_work
from pai_platform.api.access import Viewer
from pai_platform.api.job_states import STATES, Dialect
from pai_platform.api.job_views import JobSummary
from pai_platform.api.wire import Wire, comma_list
from pai_platform.errors import InvalidParametersError
from pai_platform.store import Database

FIRST_BATCH = 200
LATER_BATCH = 1000
MAX_PAGE = 50_000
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
NO_JOBS = jobs.JobQuery(names=("",))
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
    page = _Page(database, _query(viewer, wanted, dialect), dialect)
    # Read before the status line is sent, while a failure can still be told properly.
    start, end = b"[" + page.read(FIRST_BATCH), b"]"
    if wanted.with_total_count:
        start, end = b'{"totalCount":%d,"data":%b' % (page.total_count(), start), b"]}"
    if page.is_read:
        return Response(start + end, media_type="application/json")

    async def body() -> AsyncIterator[bytes]:
        yield start
        while not page.is_read:
            if batch := await heavy_work.run(lambda: page.read(LATER_BATCH), is_heavy=True):
                # Joined, they would be a second copy, which each waiting reader would hold.
                yield b","
                yield batch
        yield end

    return StreamingResponse(body(), media_type="application/json")


class _Page:
    """Read in batches: the largest page would take hundreds of megabytes in one piece."""

    def __init__(self, database: Database, query: jobs.JobQuery, dialect: Dialect) -> None:
        self._database, self._query, self._dialect = database, query, dialect
        self._count = 0
        self._sent: set[int] = set()
        self._reached_last_job = False

    @property
    def is_read(self) -> bool:
        return self._reached_last_job or self._count == self._query.limit

    def read(self, most: int) -> bytes:
        """The next summaries as JSON, without the brackets."""
        limit = min(most, self._query.limit - self._count)
        batch = replace(self._query, offset=self._query.offset + self._count, limit=limit)
        found = jobs.list_jobs(self._database, batch)
        self._count += len(found)
        self._reached_last_job = len(found) < limit
        # A job submitted meanwhile pushes the last one of a batch into the next.
        fresh = [JobSummary.of(job, self._dialect) for job in found if job.id not in self._sent]
        self._sent.update(job.id for job in found)
        return _SUMMARIES.dump_json(fresh, by_alias=True)[1:-1]

    def total_count(self) -> int:
        # A rare keyword has just cost a scan of every job, which need not be repeated.
        if self._reached_last_job and (self._count or not self._query.offset):
            return self._query.offset + self._count
        return jobs.count_jobs(self._database, self._query)


def _query(viewer: Viewer, wanted: Selection, dialect: Dialect) -> jobs.JobQuery:
    order, descending = _order(wanted.order)
    priorities = tuple(map(_priority, comma_list(wanted.job_priority)))
    names = _state_names(wanted.state)
    states = tuple(state for state, name in dialect.states.items() if name in names)
    if names and not states:
        return NO_JOBS
    usernames = comma_list(wanted.username)
    if not viewer.sees_all:
        if viewer.username is None or (usernames and viewer.username not in usernames):
            return NO_JOBS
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
        limit=min(wanted.limit, MAX_PAGE),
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
