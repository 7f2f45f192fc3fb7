"""What the gateway hands to this server: the check of a login, and WebHDFS as the caller."""

from contextlib import closing
from http import HTTPStatus
from typing import Annotated

from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import JSONResponse, RedirectResponse, StreamingResponse

from pai_platform.api import auditing
from pai_platform.api.access import UncountedToken, require_admin
from pai_platform.api.dependencies import ConfiguredDep
from pai_platform.api.storage_threads import HdfsThreadsDep, blocks_of, send_body
from pai_platform.errors import InvalidParametersError
from pai_platform.hdfs import Account
from pai_platform.hdfs.failures import HadoopError
from pai_platform.hdfs.names import absolute

router = APIRouter()

# These would choose another identity, another name node, or a way around this server.
DROPPED = {"user.name", "doas", "delegation", "namenoderpcaddress", "noredirect", "data"}
WRITES, READS = ("CREATE", "APPEND"), ("OPEN", "GETFILECHECKSUM")
# A user's file is never a page, whatever it holds.
INERT = {"Content-Disposition": "attachment", "Content-Security-Policy": "sandbox"}


async def _account(caller: UncountedToken, settings: ConfiguredDep) -> Account:
    return Account(settings.hdfs, caller.user.name)


@router.get("/login-check")
async def check_login(_: UncountedToken) -> None:
    """nginx asks before it shows a page of Hadoop's or Spark's."""


@router.get("/admin-check")
async def check_admin(caller: UncountedToken) -> None:
    """nginx asks before it passes a request on to Prometheus or Alertmanager."""
    require_admin(caller)


@router.api_route("/webhdfs", methods=["GET", "PUT", "POST", "DELETE"])
@router.api_route("/webhdfs/{rest:path}", methods=["GET", "PUT", "POST", "DELETE"])
async def relay_webhdfs(
    request: Request, account: Annotated[Account, Depends(_account)], threads: HdfsThreadsDep
) -> Response:
    """As with HttpFS, a redirect leads back here, since callers cannot reach the data nodes."""
    asked = {name.lower(): value for name, value in request.query_params.items()}
    options = {name: value for name, value in asked.items() if name not in DROPPED}
    method, op = request.method, options.pop("op", "").upper()
    path, web = absolute(request.path_params.get("rest", "")), account.web
    if not op:
        raise InvalidParametersError("Name an operation, such as ?op=LISTSTATUS.")
    auditing.note(target=f"hdfs://{path}", detail=op)
    if op in WRITES + READS and asked.get("data") != "true":
        auditing.leave_out()  # The second step does it.
        if asked.get("noredirect", "").lower() == "true":
            return JSONResponse({"Location": _second_step(request)})
        if op in WRITES:
            return RedirectResponse(_second_step(request), HTTPStatus.TEMPORARY_REDIRECT)
    try:
        if method != "GET" or path.is_relative_to(account.home):
            await threads.run(account.provide_folders)
        if op in WRITES:
            exchange = await threads.run(lambda: web.at_data_node(method, op, path, options, None))
            with closing(exchange):
                await send_body(request, threads, exchange.write)
                return Response(status_code=(await threads.run(exchange.answer)).status)
        start = web.at_data_node if op in READS else web.at_name_node
        exchange = await threads.run(lambda: start(method, op, path, options))
        try:
            answer = await threads.run(exchange.answer)
        except BaseException:
            exchange.close()
            raise
    except HadoopError as error:
        return Response(error.body, error.status, INERT, "application/json")
    kind = "application/octet-stream" if op == "OPEN" else "application/json"
    size = {} if answer.length is None else {"Content-Length": str(answer.length)}
    return StreamingResponse(blocks_of(exchange, threads), answer.status, INERT | size, kind)


def _second_step(request: Request) -> str:
    url = request.url
    asked = request.headers.get("x-original-uri") or f"{url.path}?{url.query}"
    return f"{url.scheme}://{url.netloc}{asked}&data=true"
