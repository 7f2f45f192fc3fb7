"""One job: its tasks and their logs, its history and its file, and stopping and deleting it."""

import asyncio
from dataclasses import dataclass
from datetime import datetime
from http import HTTPStatus
from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Query, Response
from pydantic import BaseModel

from pai_client.records import JobStatus, status_from_json
from pai_formats.jobs.json_text import looks_like_json
from pai_platform.portal.backend import TIMEOUT
from pai_platform.portal.failures import PageError
from pai_platform.portal.i18n import _
from pai_platform.portal.rendering import Page, job_path
from pai_platform.portal.streams import FOLLOWING, attachment, relay
from pai_platform.portal.visit import AnyVisit, Destination, Reader, Visit, redirect

router = APIRouter(prefix="/jobs/{job}")

TASKS_IN_A_PAGE = 10
EVENTS_IN_A_PAGE = 100
MOST_ATTEMPTS = 50

PageNumber = Annotated[int, Query(alias="page", ge=1)]
Number = Annotated[int | None, Query(ge=0)]


class LogQuery(BaseModel):
    role: str | None = None
    index: int = 0
    attempt: int | None = None
    retry: int | None = None
    offset: int = 0
    follow: bool = False
    text: str | None = None


@dataclass(frozen=True)
class Event:
    at: datetime
    is_warning: bool
    message: str


@dataclass(frozen=True)
class Heading:
    """What each of the page's tabs shows of the job."""

    visit: Visit
    job: JobStatus
    interactive: str | None

    @classmethod
    async def read(cls, visit: Visit, path: str, attempt: int | None = None) -> "Heading":
        at_attempt = path if attempt is None else f"{path}/attempts/{attempt}"
        detail = await visit.backend.call("GET", at_attempt)
        return cls(visit, status_from_json(detail), detail["jobStatus"]["interactive"])

    def page(self, tab: str, **values: Any) -> Response:
        values |= {"job": self.job, "interactive": self.interactive, "tab": tab and f"/{tab}"}
        return self.visit.page(f"job/{tab or 'overview'}.html", **values)


async def _path_of(job: str) -> str:
    if "~" not in job:
        raise HTTPException(HTTPStatus.NOT_FOUND)
    return job_path(job)


JobPath = Annotated[str, Depends(_path_of)]


@router.get("")
async def show_job(
    visit: Reader,
    path: JobPath,
    role: str | None = None,
    index: int | None = None,
    attempt: Number = None,
    retry: Number = None,
    number: PageNumber = 1,
) -> Response:
    """`role`, `index`, `attempt` and `retry` choose the log, and `page` the tasks listed."""
    heading = await Heading.read(visit, path, attempt)
    job = heading.job
    tasks = [
        task for task in job.tasks if role in (None, task.role) and index in (None, task.index)
    ]
    # Whoever opens a job with a failed task has come to read why.
    shown = min(tasks, key=lambda task: task.state != "FAILED", default=None)
    if shown is None or (retry or 0) > shown.retries:
        raise PageError(HTTPStatus.NOT_FOUND, _("Job %(name)s has no such task.", name=job.id))
    page = _page_of(number, len(job.tasks), TASKS_IN_A_PAGE)
    return heading.page("", shown=shown, retry=shown.retries if retry is None else retry, page=page)


@router.get("/timeline")
async def show_timeline(visit: Reader, path: JobPath, number: PageNumber = 1) -> Response:
    heading = await Heading.read(visit, path)
    attempts, told = await asyncio.gather(
        visit.backend.call("GET", f"{path}/job-attempts"),
        visit.backend.call("GET", f"{path}/events"),
    )
    events = [
        Event(datetime.fromisoformat(e["firstTimestamp"]), e["type"] == "Warning", e["message"])
        for e in reversed(told["data"])
    ]
    page = _page_of(number, len(events), EVENTS_IN_A_PAGE)
    return heading.page("timeline", attempts=attempts[:MOST_ATTEMPTS], events=events, page=page)


@router.get("/file")
async def show_file(visit: Reader, path: JobPath) -> Response:
    heading, file = await asyncio.gather(
        Heading.read(visit, path), visit.backend.send("GET", f"{path}/config")
    )
    return heading.page("file", text=file.text)


@router.get("/file/download")
async def download_file(visit: AnyVisit, job: str, path: JobPath) -> Response:
    text = (await visit.backend.send("GET", f"{path}/config")).text
    name = f"{job.partition('~')[2]}.{'json' if looks_like_json(text) else 'yaml'}"
    return Response(text, media_type="text/plain", headers=attachment(name))


@router.get("/log")
async def read_log(
    visit: AnyVisit, path: JobPath, wanted: Annotated[LogQuery, Query()]
) -> Response:
    query, timeout = wanted.model_dump(exclude_none=True), FOLLOWING if wanted.follow else TIMEOUT
    log = await visit.backend.send("GET", f"{path}/log", params=query, stream=True, timeout=timeout)
    return relay(log, "text/plain")


@router.get("/log/search")
async def search_log(visit: AnyVisit, path: JobPath, wanted: Annotated[LogQuery, Query()]) -> Any:
    query = wanted.model_dump(exclude_none=True)
    return await visit.backend.call("GET", f"{path}/log/search", params=query, timeout=FOLLOWING)


@router.post("/stop")
async def stop_job(visit: AnyVisit, path: JobPath, after: Destination = "") -> Response:
    await visit.backend.call("PUT", f"{path}/executionType", json={"value": "STOP"})
    return redirect(visit.own_page(after, otherwise=path))


@router.post("/delete")
async def delete_job(visit: AnyVisit, job: str, path: JobPath, after: Destination = "") -> Response:
    await visit.backend.call("DELETE", path)
    notice = _("%(name)s is deleted.", name=job.partition("~")[2])
    return visit.done(visit.own_page(after, otherwise="/jobs"), notice)


def _page_of(number: int, total: int, size: int) -> Page:
    return Page(min(number, Page(1, total, size).last), total, size)
