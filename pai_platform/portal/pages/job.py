"""One job: its state, its tasks and their logs, and stopping it."""

from collections.abc import AsyncIterator
from http import HTTPStatus
from typing import Annotated

import httpx
from fastapi import APIRouter, Depends, HTTPException, Query, Response
from fastapi.responses import StreamingResponse
from pydantic import BaseModel

from pai_client.records import status_from_json
from pai_platform.portal.backend import TIMEOUT
from pai_platform.portal.failures import PageError
from pai_platform.portal.rendering import Page, job_path
from pai_platform.portal.visit import Reader, redirect

router = APIRouter(prefix="/jobs/{job}")


class LogQuery(BaseModel):
    role: str | None = None
    index: int = 0
    attempt: int | None = None
    retry: int | None = None
    offset: int = 0
    follow: bool = False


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
    attempt: Annotated[int | None, Query(ge=0)] = None,
    number: Annotated[int, Query(alias="page", ge=1)] = 1,
) -> Response:
    """`role`, `index` and `attempt` choose the log, and `page` the part of the task list."""
    job = status_from_json(await visit.backend.call("GET", path))
    tasks = [
        task for task in job.tasks if role in (None, task.role) and index in (None, task.index)
    ]
    if not tasks or (attempt or 0) > job.attempt:
        raise PageError(HTTPStatus.NOT_FOUND, f"Job {job.id} has no such task or attempt.")
    # Whoever opens a job with a failed task has come to read why.
    shown = next((task for task in tasks if task.state == "FAILED"), tasks[0])
    page = Page(min(number, Page(1, len(job.tasks)).last), len(job.tasks))
    attempt = job.attempt if attempt is None else attempt
    return visit.page("job.html", job=job, shown=shown, attempt=attempt, page=page)


@router.get("/log")
async def read_log(visit: Reader, path: JobPath, wanted: Annotated[LogQuery, Query()]) -> Response:
    log = await visit.backend.send(
        "GET",
        f"{path}/log",
        params=wanted.model_dump(exclude_none=True),
        stream=True,
        # A job may print nothing for days.
        timeout=httpx.Timeout(None, connect=TIMEOUT.connect) if wanted.follow else TIMEOUT,
    )
    headers = {"X-Offset": log.headers["X-Offset"], "X-Accel-Buffering": "no"}
    return StreamingResponse(_relay(log), media_type="text/plain", headers=headers)


@router.post("/stop")
async def stop_job(visit: Reader, path: JobPath) -> Response:
    await visit.backend.call("PUT", f"{path}/executionType", json={"value": "STOP"})
    return redirect(path)


async def _relay(log: httpx.Response) -> AsyncIterator[bytes]:
    """If the server goes away, so does this connection: a cut log must not pass for a whole one."""
    try:
        async for block in log.aiter_bytes():
            yield block
    finally:
        await log.aclose()
