"""As much of Determined's API as a few commands of its own `det` need. See docs/determined.md.

The gateway serves these routes on Determined's port, without their prefix.
"""

import io
import tarfile
import tempfile
from collections.abc import Callable, Coroutine
from http import HTTPStatus
from typing import Annotated, Any, BinaryIO

from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import JSONResponse
from pydantic import Base64Bytes, Field, ValidationError

from pai_client import VERSION
from pai_formats.jobs.model import MAX_CODE_FILES
from pai_platform import accounts, experiments, jobs
from pai_platform.api import auditing, heavy_work
from pai_platform.api.access import AnyToken, Reader, Viewer
from pai_platform.api.bodies import JsonOrFormRoute
from pai_platform.api.dependencies import (
    AddressDep,
    ArtifactsDep,
    DatabaseDep,
    LimiterDep,
    SettingsDep,
)
from pai_platform.api.routes.logins import Credentials
from pai_platform.api.wire import Wire
from pai_platform.errors import (
    ApiError,
    IncorrectPasswordError,
    InvalidParametersError,
    NoUserError,
    PayloadTooLargeError,
    UnauthorizedUserError,
)
from pai_platform.jobs import agents

Json = dict[str, Any]

DET_VERSION = "0.38.1"
LARGEST_PAGE = 1000
STATES = {"stopping": "STOPPING_CANCELED", "errored": "ERROR"}
"""Where Determined's name is not ours."""
SUPPORTED = "user login, experiment create, experiment list, agent list and slot list"


class NotSupportedError(ApiError):
    status = HTTPStatus.NOT_IMPLEMENTED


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


class File(Wire):
    path: str
    type: int
    content: Base64Bytes = b""
    mode: int = 0o644
    mtime: Annotated[int, Field(ge=-(2**40), le=2**40)] = 0


class NewExperiment(Wire):
    config: str
    model_definition: list[File] = Field([], fail_fast=True)
    activate: bool = False
    validate_only: bool = False
    template: str | None = None
    parent_id: int | None = None
    project_id: int | None = None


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
    return {"token": token, "user": _user(user)}


@router.post("/api/v1/auth/logout")
def log_out(caller: AnyToken, database: DatabaseDep, settings: SettingsDep) -> Json:
    """`det` hides a refusal of this, and its token would live on."""
    accounts.tokens.revoke(database, settings, caller.token, by=caller.user)
    return {}


@router.get("/api/v1/me")
async def describe_caller(caller: AnyToken) -> Json:
    return {"user": _user(caller.user)}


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
        wish = _read_wish(file)
        parsed = experiments.parse(wish.config)
        experiments.check_experiment(database, settings, user, parsed)
        code = None
        if wish.model_definition:
            code = jobs.store_code(artifacts, user.name, _repack(wish.model_definition, file))
        made = experiments.create_experiment(
            database, artifacts, settings, user, parsed, code_sha256=code, paused=not wish.activate
        )
        auditing.note(target=str(made.id))
        return {"experiment": _experiment(made), "config": {}}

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
    return {"experiments": [_experiment(each) for each in found], "pagination": pagination}


@router.get("/api/v1/agents")
def list_agents(viewer: Reader, database: DatabaseDep, settings: SettingsDep) -> Json:
    return {"agents": [_agent(each, viewer) for each in agents.list_agents(database, settings)]}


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


def _read_wish(file: BinaryIO) -> NewExperiment:
    file.seek(0)
    body = file.read()
    # Parsed, each small value takes many times its size. A file has seven.
    if body.count(b",") > 10 * MAX_CODE_FILES:
        raise PayloadTooLargeError(f"The code has more than {MAX_CODE_FILES:,} files.")
    try:
        wish = NewExperiment.model_validate_json(body)
    except ValidationError as error:
        fault = error.errors(include_input=False)[0]
        where = ".".join(map(str, fault["loc"])) or "body"
        raise InvalidParametersError(f"{where}: {fault['msg']}.") from None
    if wish.template or wish.parent_id or wish.project_id or wish.validate_only:
        raise NotSupportedError(
            "Templates, projects, forks and test mode are not supported by this paictl cluster. "
            "`pai experiment validate FILE` checks a file."
        )
    return wish


def _repack(files: list[File], archive: BinaryIO) -> BinaryIO:
    archive.seek(0)
    archive.truncate()
    with tarfile.open(fileobj=archive, mode="w:gz", compresslevel=1) as tar:
        for file in files:
            member = tarfile.TarInfo(file.path)
            member.mode, member.mtime = file.mode & 0o777, max(file.mtime, 0)
            if file.type == ord(tarfile.DIRTYPE):
                member.type = tarfile.DIRTYPE
            else:
                member.size = len(file.content)
            tar.addfile(member, io.BytesIO(file.content))
    return archive


def _user(user: accounts.User) -> Json:
    return {"username": user.name, "admin": user.is_admin, "active": True}


def _experiment(summary: experiments.ExperimentSummary) -> Json:
    return {
        "id": summary.id,
        "name": summary.name,
        "username": summary.username,
        "state": f"STATE_{STATES.get(summary.state, summary.state.upper())}",
        "progress": summary.progress,
        "startTime": summary.created_at,
        "endTime": summary.ended_at,
        "resourcePool": summary.pool,
        "workspaceName": summary.workspace,
        "projectName": summary.project,
        "searcherType": summary.searcher,
        "numTrials": sum(summary.trial_counts.values()),
        # `det` insists on these, and shows none but the first.
        "archived": False,
        "config": {},
        "originalConfig": "",
        "jobId": "",
        "projectId": 1,
        "projectOwnerId": 1,
    }


def _agent(agent: agents.AgentStatus, viewer: Viewer) -> Json:
    def container(task: agents.Holder) -> Json:
        is_shown = viewer.sees(task.user)
        return {
            "id": task.pod * is_shown,
            "state": "STATE_RUNNING",
            "permissionDenied": not is_shown,
        }

    slots = {
        str(slot.index): {
            "id": str(slot.index),
            "enabled": not (agent.unavailable or slot.fault),
            "draining": agent.is_draining,
            "device": {"brand": slot.device, "type": f"TYPE_{agent.slot_type.upper()}"},
            "container": slot.holder and container(slot.holder),
        }
        for slot in agent.slots
    }
    return {
        "id": agent.id,
        "version": VERSION,
        "registeredTime": agent.registered_at,
        "resourcePools": [agent.pool],
        "addresses": [agent.address],
        "enabled": not agent.unavailable,
        "draining": agent.is_draining,
        "slots": slots,
        "containers": {str(n): container(task) for n, task in enumerate(agent.holders)},
        "slotStats": {"brandStats": {}, "typeStats": {}},
    }
