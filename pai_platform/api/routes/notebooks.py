"""The caller's own JupyterLabs and TensorBoards."""

from contextlib import suppress

import httpx
from fastapi import Request
from fastapi.concurrency import run_in_threadpool

from pai_platform.api.access import AnyToken
from pai_platform.api.dependencies import DatabaseDep, SettingsDep
from pai_platform.api.job_states import V2
from pai_platform.api.job_views import JobSummary
from pai_platform.api.wire import Wire, new_router
from pai_platform.errors import ConflictJobError
from pai_platform.jobs import notebooks
from pai_platform.jobs.entering.pods import find_running_task
from pai_platform.settings import Settings

router = new_router("jobs")

PROBE = httpx.Timeout(5)


class Notebook(Wire):
    job: JobSummary
    kind: str
    port: int
    path: str | None
    """Where the gateway serves it, on that port. None: only `pai notebook --attach` opens it."""

    @classmethod
    def of(cls, notebook: notebooks.Notebook, settings: Settings) -> "Notebook":
        return cls(
            job=JobSummary.of(notebook.summary, V2),
            kind=str(notebook.job.interactive),
            port=settings.notebook_port,
            path=notebook.path,
        )


class ProbedNotebook(Notebook):
    is_ready: bool


@router.get("")
def list_notebooks(
    caller: AnyToken, database: DatabaseDep, settings: SettingsDep
) -> list[Notebook]:
    """Those that have not ended, newest first."""
    found = notebooks.list_notebooks(database, caller.user.name)
    return [Notebook.of(notebook, settings) for notebook in found]


@router.get("/{name}")
async def read_notebook(
    name: str, request: Request, caller: AnyToken, database: DatabaseDep, settings: SettingsDep
) -> ProbedNotebook:
    """`isReady` tells whether its server answers."""
    user, is_ready = caller.user.name, False
    notebook = await run_in_threadpool(notebooks.find_notebook, database, user, name)
    with suppress(ConflictJobError, httpx.TransportError):
        task = await run_in_threadpool(find_running_task, database, user, name, None, 0)
        with request.app.state.tunnels.to(task, notebook.port) as tunnel:
            probe = httpx.Request(
                "HEAD", "http://localhost/", extensions={"timeout": PROBE.as_dict()}
            )
            await (await tunnel.http.handle_async_request(probe)).aclose()
            is_ready = True
    return ProbedNotebook(**dict(Notebook.of(notebook, settings)), is_ready=is_ready)
