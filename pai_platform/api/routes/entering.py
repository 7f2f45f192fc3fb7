"""WebSockets into one's own running task. Not even an admin enters another user's."""

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any, NoReturn

from fastapi import APIRouter, Depends, Path, WebSocket, WebSocketDisconnect
from fastapi.concurrency import run_in_threadpool
from pydantic import Field, ValidationError

from pai_client import frames
from pai_client.racing import first_of
from pai_platform import accounts
from pai_platform.api.access import token_in
from pai_platform.api.job_access import JobName
from pai_platform.api.wire import Wire
from pai_platform.errors import ApiError, ForbiddenUserError, InvalidParametersError
from pai_platform.jobs.entering import commands
from pai_platform.jobs.entering.commands import Command
from pai_platform.jobs.entering.pods import PeerGoneError, Pods, RunningTask, find_running_task
from pai_platform.store import UNREACHABLE

router = APIRouter()

CHECK_SECONDS = 30
LONGEST_REQUEST = 100_000

NoNul = Annotated[str, Field(pattern=r"^[^\x00]*$")]
Length = Annotated[int, Field(ge=0, le=65535)]


class Terminal(Wire):
    kind: NoNul
    columns: Length
    rows: Length


class Execution(Wire):
    command: list[NoNul] = Field(default_factory=list)
    terminal: Terminal | None = None


@dataclass(frozen=True)
class Visit:
    """An admitted caller's WebSocket. It is the `Peer` of the command that it runs."""

    socket: WebSocket
    task: RunningTask
    pods: Pods
    authenticate: Callable[[], object]

    async def serve(self, work: Callable[[], Coroutine[Any, Any, int]]) -> None:
        with suppress(PeerGoneError, WebSocketDisconnect):
            await self.socket.accept()
            try:
                ending = frames.ending(exitCode=await first_of(work(), self._keep_watch()))
            except ApiError as error:
                ending = frames.ending(code=error.code, message=error.message)
            await self.send(ending)
            await self.socket.close()

    async def run(self, command: Command) -> int:
        return await self.pods.run(self.task, command, self)

    async def receive(self) -> bytes:
        message = await self.socket.receive()
        if message["type"] == "websocket.disconnect":
            raise PeerGoneError
        return message.get("bytes") or str(message.get("text") or "").encode()

    async def send(self, frame: bytes) -> None:
        try:
            await self.socket.send_bytes(frame)
        except (WebSocketDisconnect, RuntimeError):
            raise PeerGoneError from None

    async def _keep_watch(self) -> NoReturn:
        """A revoked token ends what it opened."""
        while True:
            await asyncio.sleep(CHECK_SECONDS)
            with suppress(*UNREACHABLE):
                await run_in_threadpool(self.authenticate)
            # While the command takes no input, only a write can tell that the user has left.
            await self.send(frames.STDOUT)


def _admit(
    socket: WebSocket, job: Annotated[NoNul, Path()], role: str | None = None, index: int = 0
) -> Visit:
    state = socket.app.state
    token = token_in(socket.headers.get("Authorization", ""))
    authenticate = partial(accounts.tokens.authenticate, state.database, state.settings, token)
    user = authenticate().user.name
    name = JobName.parse(job, user)
    if name.user != user:
        raise ForbiddenUserError(f"Only {name.user} can enter the tasks of {name.user}.")
    task = find_running_task(state.database, user, name.name, role, index)
    return Visit(socket, task, state.pods, authenticate)


Admitted = Annotated[Visit, Depends(_admit)]


@router.websocket("/{job}/exec")
async def execute(visit: Admitted) -> None:
    async def work() -> int:
        return await visit.run(_requested_command(await visit.receive()))

    await visit.serve(work)


@router.websocket("/{job}/ports/{port}")
async def connect(visit: Admitted, port: Annotated[int, Path(ge=1, le=65535)]) -> None:
    await visit.serve(partial(visit.run, commands.connection("localhost", port)))


@router.websocket("/{job}/ssh")
async def speak_ssh(visit: Admitted) -> None:
    # The library costs memory and start-up time, which only those who use it should pay.
    from pai_platform.jobs.entering.ssh import serve_ssh

    seed = accounts.tokens.signing_key(visit.socket.app.state.settings, "ssh host key")
    await visit.serve(partial(serve_ssh, visit, partial(visit.pods.run, visit.task), seed))


def _requested_command(request: bytes) -> Command:
    if len(request) > LONGEST_REQUEST:
        raise InvalidParametersError(f"A command may have {LONGEST_REQUEST:,} bytes at most.")
    try:
        wanted = Execution.model_validate_json(request)
    except ValidationError:
        raise InvalidParametersError(
            'The first message must be JSON such as {"command": ["ls", "-l"]}.'
        ) from None
    terminal = None
    if screen := wanted.terminal:
        terminal = commands.Terminal(screen.kind, frames.Size(screen.columns, screen.rows))
    if wanted.command:
        return commands.program(wanted.command, terminal)
    return commands.shell(None, terminal)
