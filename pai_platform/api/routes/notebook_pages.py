"""What the gateway's port for notebooks hands to this server: requests for a task's own server.

An address there is `/JOB/...`, and names no user: a browser can only ever be shown its own
user's pages. The task is users' code, so only the listed headers pass, in either direction.
"""

import asyncio
import re
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import AbstractContextManager, AsyncExitStack, suppress
from dataclasses import dataclass
from functools import partial
from http import HTTPStatus

import httpx
from fastapi import APIRouter, Request, Response, WebSocket, WebSocketDisconnect
from fastapi.concurrency import run_in_threadpool
from fastapi.requests import HTTPConnection
from fastapi.responses import RedirectResponse, StreamingResponse
from websockets import Subprotocol, WebSocketException
from websockets.asyncio.client import ClientConnection, unix_connect

from pai_client.racing import first_of
from pai_platform import accounts
from pai_platform.api import auditing
from pai_platform.api.access import token_in
from pai_platform.api.routes.entering import CHECK_SECONDS
from pai_platform.errors import ApiError, ForbiddenUserError, NoJobError, UnavailableError
from pai_platform.jobs import notebooks
from pai_platform.jobs.entering.pods import find_running_task
from pai_platform.jobs.entering.tunnels import Tunnel
from pai_platform.store import UNREACHABLE

router = APIRouter()

ADDRESS = re.compile(r"/(?P<job>[\w-]+)(?P<rest>/[!-~]*)", re.ASCII)
TO_THE_TASK = re.compile(
    r"host|accept(-\w+)?|content-(type|length|encoding)|range|if-[\w-]+|origin|referer|user-agent"
    r"|x-xsrf-protected|x-tensorboard-[\w-]+"
)
FROM_THE_TASK = re.compile(
    r"content-(type|length|encoding|disposition|range|security-policy)|accept-ranges"
    r"|cache-control|etag|expires|last-modified|location|vary"
)
LARGEST_MESSAGE = 64 * 2**20
NO_ANSWER = "The notebook's server is not answering. The job's log may say why."


@dataclass(frozen=True)
class Passage:
    tunnel: Callable[[], AbstractContextManager[Tunnel]]
    target: str
    headers: dict[str, str]
    authenticate: Callable[[], object]


@router.api_route("/notebook", methods=["GET", "POST", "PUT", "PATCH", "DELETE"])
async def relay_request(request: Request) -> Response:
    async with AsyncExitStack() as cleanup:
        try:
            passage = await run_in_threadpool(_admit, request)
            answer = await _ask(cleanup.enter_context(passage.tunnel()), passage, request)
        except ApiError:
            if request.method == "GET" and "text/html" in request.headers.get("accept", ""):
                return _to_the_portal(request)
            raise
        cleanup.push_async_callback(answer.aclose)
        headers = _only(FROM_THE_TASK, answer.headers)
        return StreamingResponse(_body(answer, cleanup.pop_all()), answer.status_code, headers)


@router.websocket("/notebook")
async def relay_messages(browser: WebSocket) -> None:
    passage = await run_in_threadpool(_admit, browser)
    headers = dict(passage.headers)
    address = f"ws://{headers.pop('host', 'localhost')}{passage.target}"
    with passage.tunnel() as tunnel:
        try:
            task = await unix_connect(
                tunnel.path,
                address,
                additional_headers=headers,
                user_agent_header=None,
                subprotocols=[Subprotocol(name) for name in browser.scope["subprotocols"]] or None,
                compression=None,
                ping_interval=None,
                open_timeout=60,
                max_size=LARGEST_MESSAGE,
                max_queue=1,
            )
        except (OSError, WebSocketException):
            raise UnavailableError(NO_ANSWER) from None
        async with task:
            await browser.accept(task.subprotocol)
            with suppress(ApiError, WebSocketException, WebSocketDisconnect):
                await first_of(_inwards(browser, task), _outwards(task, browser), _watch(passage))
            with suppress(RuntimeError, WebSocketDisconnect):
                await browser.close()


def _admit(connection: HTTPConnection) -> Passage:
    state, headers = connection.app.state, connection.headers
    token = token_in(headers.get("authorization", ""))
    authenticate = partial(accounts.tokens.authenticate, state.database, state.settings, token)
    user = authenticate().user.name
    # The login is a cookie, which a browser also sends for the pages of the master's other ports.
    if "origin" in headers and headers["origin"].partition("://")[2] != headers.get("host"):
        raise ForbiddenUserError("This request came from another site, so nothing was done.")
    address = ADDRESS.fullmatch(headers.get("x-original-uri", ""))
    if address is None:
        raise NoJobError("A notebook's address begins with the name of its job.")
    notebook = notebooks.find_notebook(state.database, user, address["job"])
    if notebook.path is None:
        raise NoJobError(f"Open this one with `pai notebook --attach {address['job']}`.")
    task = find_running_task(state.database, user, address["job"], None, 0)
    auditing.leave_out()  # JupyterLab saves its layout at every click.
    login = {"authorization": f"token {notebook.token}"} if notebook.token else {}
    return Passage(
        partial(state.tunnels.to, task, notebook.port),
        (address[0] if notebook.base_path else address["rest"]),
        _only(TO_THE_TASK, headers) | login,
        authenticate,
    )


async def _ask(tunnel: Tunnel, passage: Passage, request: Request) -> httpx.Response:
    has_body = "content-length" in request.headers or "transfer-encoding" in request.headers
    question = httpx.Request(
        request.method,
        "http://localhost/",
        headers=passage.headers,
        content=request.stream() if has_body else None,
        extensions={"target": passage.target.encode()},
    )
    try:
        return await tunnel.http.handle_async_request(question)
    except httpx.TransportError:
        raise UnavailableError(NO_ANSWER) from None


async def _body(answer: httpx.Response, cleanup: AsyncExitStack) -> AsyncIterator[bytes]:
    async with cleanup:
        async for block in answer.aiter_raw():
            yield block


async def _inwards(browser: WebSocket, task: ClientConnection) -> None:
    while (message := await browser.receive())["type"] == "websocket.receive":
        await task.send(message["bytes"] if message.get("text") is None else message["text"])


async def _outwards(task: ClientConnection, browser: WebSocket) -> None:
    async for message in task:
        kind = "text" if isinstance(message, str) else "bytes"
        await browser.send({"type": "websocket.send", kind: message})


async def _watch(passage: Passage) -> None:
    """Signing out ends what the session opened."""
    while True:
        await asyncio.sleep(CHECK_SECONDS)
        with suppress(*UNREACHABLE):
            await run_in_threadpool(passage.authenticate)


def _to_the_portal(request: Request) -> Response:
    """Which asks for a login, or tells what has become of the job."""
    address = ADDRESS.fullmatch(request.headers.get("x-original-uri", ""))
    path = f"/notebooks/{address['job']}" if address else "/notebooks"
    port = request.app.state.settings.gateway_port
    page = request.url.replace(port=port, path=path, query="")
    return RedirectResponse(str(page), HTTPStatus.SEE_OTHER)


def _only(names: re.Pattern[str], headers: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in headers.items() if names.fullmatch(name)}
