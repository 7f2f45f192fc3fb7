"""Answers about one job, which grow with its number of tasks."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Request, Response
from fastapi.concurrency import run_in_threadpool
from pydantic_core import to_json

from pai_platform import jobs
from pai_platform.api import heavy_work
from pai_platform.api.dependencies import DatabaseDep
from pai_platform.api.job_access import JobName
from pai_platform.api.job_states import V2, Dialect
from pai_platform.api.job_views import DetailView

MANY_TASKS = 300


@dataclass(frozen=True)
class JobReader:
    request: Request
    database: DatabaseDep

    def view(self, name: JobName, attempt: int | None = None, dialect: Dialect = V2) -> DetailView:
        detail = jobs.job_detail(self.database, name.user, name.name, attempt)
        return DetailView(detail, dialect, str(self.request.base_url))

    async def answer(self, name: JobName, make: Callable[[], object]) -> Response:
        job = await run_in_threadpool(jobs.job_summary, self.database, name.user, name.name)
        body = await heavy_work.run(
            lambda: to_json(make(), by_alias=True), is_heavy=job.task_count > MANY_TASKS
        )
        return Response(body, media_type="application/json")


JobReaderDep = Annotated[JobReader, Depends()]
