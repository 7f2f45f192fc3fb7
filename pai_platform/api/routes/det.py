"""As much of Determined's API as a few commands of its own `det` need. See docs/determined.md.

The gateway serves these routes on Determined's port, without their prefix.
"""

import tempfile
from collections.abc import Callable, Coroutine
from typing import Annotated, Any, BinaryIO

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import JSONResponse

from pai_platform import accounts, experiments, jobs
from pai_platform.api import auditing, heavy_work
from pai_platform.api.access import AnyToken, Reader
from pai_platform.api.bodies import JsonOrFormRoute
from pai_platform.api.dependencies import (
    AddressDep,
    ArtifactsDep,
    DatabaseDep,
    LimiterDep,
    SettingsDep,
)
from pai_platform.api.det_uploads import NotSupportedError, read_wish, repack
from pai_platform.api.det_views import Json, agent_view, experiment_view, user_view
from pai_platform.api.routes.logins import Credentials
from pai_platform.errors import (
    ApiError,
    IncorrectPasswordError,
    NoUserError,
    UnauthorizedUserError,
)
from pai_platform.jobs import agents

DET_VERSION = "0.38.1"
LARGEST_PAGE = 1000
SUPPORTED = "user login, experiment create, experiment list, agent list and slot list"


class DetRoute(JsonOrFormRoute):
    """Puts a refusal where `det` looks for it."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def handle_for_det(request: Request) -> Response:
            try:
                return await handle(request)
            except ApiError as error:
                auditing.note_error(error.code)
                body = {"code": error.code, "error": {"error": error.message}}
                return JSONResponse(body, error.status)

        return handle_for_det


router = APIRouter(route_class=DetRoute)


@router.get("/info")
async def describe_master() -> Json:
    return {"version": DET_VERSION}


@router.post("/api/v1/auth/login")
def log_in(
    body: Credentials,
    database: DatabaseDep,
    settings: SettingsDep,
    limiter: LimiterDep,
    address: AddressDep,
) -> Json:
    name = body.username.strip()
    auditing.note_login(name, by="det")
    try:
        with limiter.password_check(address, name):
            user = accounts.users.check_password_digest(database, settings, name, body.password)
    except (IncorrectPasswordError, NoUserError):
        raise UnauthorizedUserError("The user name or the password is wrong.") from None
    token = accounts.tokens.issue_login(database, settings, name, settings.token_lifetime_seconds)
    return {"token": token, "user": user_view(user)}


@router.post("/api/v1/auth/logout")
def log_out(caller: AnyToken, database: DatabaseDep, settings: SettingsDep) -> Json:
    """`det` hides a refusal of this, and its token would live on."""
    accounts.tokens.revoke(database, settings, caller.token, by=caller.user)
    return {}


@router.get("/api/v1/me")
async def describe_caller(caller: AnyToken) -> Json:
    return {"user": user_view(caller.user)}


@router.post("/api/v1/experiments")
async def create_experiment(
    request: Request,
    caller: AnyToken,
    database: DatabaseDep,
    artifacts: ArtifactsDep,
    settings: SettingsDep,
    limiter: LimiterDep,
) -> Json:
    user = caller.user
    limiter.count_submission(user.name)

    def create(file: BinaryIO) -> Json:
        wish = read_wish(file)
        parsed = experiments.parse(wish.config)
        experiments.check_experiment(database, settings, user, parsed)
        code = None
        if wish.model_definition:
            code = jobs.store_code(artifacts, user.name, repack(wish.model_definition, file))
        made = experiments.create_experiment(
            database, artifacts, settings, user, parsed, code_sha256=code, paused=not wish.activate
        )
        auditing.note(target=str(made.id))
        return {"experiment": experiment_view(made), "config": {}}

    # The code is inside the JSON. It waits on disk, so that only one at a time is in memory.
    with tempfile.TemporaryFile(dir=settings.artifact_folder) as file:
        async for block in request.stream():
            file.write(block)
        return await heavy_work.run(lambda: create(file), is_heavy=True)


@router.get("/api/v1/experiments")
def list_experiments(
    viewer: Reader,
    database: DatabaseDep,
    users: Annotated[list[str] | None, Query()] = None,
    offset: Annotated[int, Query(ge=0, lt=2**31)] = 0,
    limit: int = 0,
) -> Json:
    for name in users or ():
        viewer.require_sight_of(name)
    query = experiments.ExperimentQuery(
        usernames=tuple(users or ([] if viewer.sees_all else [str(viewer.username)])),
        limit=limit if 0 < limit < LARGEST_PAGE else LARGEST_PAGE,
        offset=offset,
        newest_first=False,
    )
    # Counted first: `det` asks for pages until it has seen this many.
    total = experiments.count_experiments(database, query)
    found = experiments.list_experiments(database, query)
    pagination = {"startIndex": offset, "endIndex": offset + len(found), "total": total}
    return {"experiments": [experiment_view(each) for each in found], "pagination": pagination}


@router.get("/api/v1/agents")
def list_agents(viewer: Reader, database: DatabaseDep, settings: SettingsDep) -> Json:
    return {"agents": [agent_view(each, viewer) for each in agents.list_agents(database, settings)]}


@router.get("/api/v1/tasks")
def list_tasks(viewer: Reader, database: DatabaseDep, settings: SettingsDep) -> Json:
    """`det slot list` takes the tasks' names from here."""
    summaries = {
        task.pod: {
            "allocationId": task.pod,
            "name": task.job,
            "resources": [{"containerId": task.pod}],
        }
        for agent in agents.list_agents(database, settings)
        for task in agent.holders
        if viewer.sees(task.user)
    }
    return {"allocationIdToSummary": summaries}


@router.api_route("/{rest:path}", methods=["GET", "POST", "PUT", "PATCH", "DELETE"])
@router.get("")
async def refuse_the_rest() -> None:
    raise NotSupportedError(
        f"This is not supported: the master is a paictl cluster, where `det` has only {SUPPORTED}. "
        "Use `pai` for the rest."
    )
