"""Running a command in a task's pod, with a user at the other end of its streams."""

import asyncio
import json
import logging
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from typing import NoReturn, Protocol
from urllib.parse import urlencode

from sqlalchemy import select
from websockets import ConnectionClosed, InvalidStatus, Subprotocol, WebSocketException
from websockets.asyncio.client import ClientConnection, connect

from pai_client import frames
from pai_client.racing import first_of
from pai_platform import jobs
from pai_platform.errors import (
    ApiError,
    ConflictJobError,
    ForbiddenUserError,
    NoTaskError,
    TooManyRequestsError,
    UnavailableError,
)
from pai_platform.jobs.entering.commands import Command
from pai_platform.jobs.manifests import CONTAINER
from pai_platform.kube.service_account import ServiceAccount
from pai_platform.store import Database
from pai_platform.store.account_tables import UserRow
from pai_platform.store.job_tables import JobRow

logger = logging.getLogger(__name__)

MOST_STREAMS_PER_USER = 200
# The first version in which a command can be told that its input has ended.
_PROTOCOL = Subprotocol("v5.channel.k8s.io")


class PeerGoneError(Exception): ...


class Peer(Protocol):
    """The user's end. Both methods deal in `frames`, and raise `PeerGoneError`."""

    async def receive(self) -> bytes: ...

    async def send(self, frame: bytes) -> None: ...


@dataclass(frozen=True)
class RunningTask:
    user: str
    pod: str


def find_running_task(
    database: Database, user: str, job: str, role: str | None, index: int
) -> RunningTask:
    tasks = jobs.job_detail(database, user, job).tasks
    _require_submitter(database, user, job)
    role = role or tasks[0].role
    task = next((t for t in tasks if (t.role, t.index) == (role, index)), None)
    if task is None:
        raise NoTaskError(f"Job {job} has no task {index} in a role {role}.")
    if task.state not in (jobs.State.RUNNING, jobs.State.STOPPING):
        raise ConflictJobError(f"Task {role}-{index} of job {job} is not running ({task.state}).")
    return RunningTask(user, task.runs[-1].pod)


def _require_submitter(database: Database, user: str, job: str) -> None:
    """A name can be given out again, but a uid cannot."""
    theirs = select(JobRow.id).join(UserRow, UserRow.uid == JobRow.uid)
    with database.transaction() as session:
        if session.scalar(theirs.where(UserRow.name == user, JobRow.name == job)) is None:
            raise ForbiddenUserError(f"Job {job} is that of an earlier user called {user}.")


class Pods:
    def __init__(self, namespace: str) -> None:
        self._namespace = namespace
        self._account = ServiceAccount.find()
        self._streams: Counter[str] = Counter()
        self._hang_ups: set[asyncio.Task[None]] = set()

    async def run(self, task: RunningTask, command: Command, peer: Peer) -> int:
        """Returns the command's exit status."""
        if self._streams[task.user] >= MOST_STREAMS_PER_USER:
            message = f"You have {MOST_STREAMS_PER_USER} connections to tasks. Close some first."
            raise TooManyRequestsError(message, retry_after_seconds=1)
        self._streams[task.user] += 1
        try:
            async with await self._start(task.pod, command) as pod:
                return await first_of(_pass_output(pod, peer), _pass_input(peer, pod, command))
        except (PeerGoneError, asyncio.CancelledError):
            if command.hang_up:
                hang_up = asyncio.create_task(self._run_unattended(task.pod, command.hang_up))
                self._hang_ups.add(hang_up)
                hang_up.add_done_callback(self._hang_ups.discard)
            raise
        finally:
            self._streams[task.user] -= 1

    async def _run_unattended(self, pod: str, command: Command) -> None:
        with suppress(ApiError, TimeoutError):
            async with await self._start(pod, command) as connection, asyncio.timeout(30):
                await connection.wait_closed()

    async def _start(self, pod: str, command: Command) -> ClientConnection:
        if self._account is None:
            raise UnavailableError(
                "The REST server has no Kubernetes service account. "
                "An admin should run `paictl service start -n rest-server`."
            )
        streams = ("stdin", "stdout", "tty" if command.has_terminal else "stderr")
        query = {"container": CONTAINER, "command": command.arguments}
        query |= dict.fromkeys(streams, "true")
        pods = f"wss://{self._account.address}/api/v1/namespaces/{self._namespace}/pods"
        try:
            return await connect(
                f"{pods}/{pod}/exec?{urlencode(query, doseq=True)}",
                ssl=self._account.tls,
                additional_headers=self._account.headers(),
                subprotocols=[_PROTOCOL],
                proxy=None,
                compression=None,
                # A pong would queue behind output that the user is slow to take.
                ping_interval=None,
                open_timeout=30,
                close_timeout=1,
            )
        except InvalidStatus as error:
            logger.warning("Cannot enter %s: %s %r", pod, error, bytes(error.response.body[:500]))
        except (OSError, WebSocketException) as error:
            logger.warning("Cannot enter %s: %r", pod, error)
        raise UnavailableError(
            "Kubernetes cannot reach the task. It may have just ended, or its machine may be "
            "down: see `pai job status`."
        )


async def _pass_input(peer: Peer, pod: ClientConnection, command: Command) -> NoReturn:
    while True:
        frame = await peer.receive()
        # Ending a terminal's input would cut its output short too.
        if command.has_terminal:
            is_welcome = frame[:1] in (frames.STDIN, frames.RESIZE)
        else:
            is_welcome = frame[:1] == frames.STDIN or frame == frames.END_OF_INPUT
        if is_welcome:
            # The command may have ended with its last output still on the way.
            with suppress(ConnectionClosed):
                await pod.send(frame)


async def _pass_output(pod: ClientConnection, peer: Peer) -> int:
    with suppress(ConnectionClosed):
        while True:
            frame = await pod.recv(decode=False)
            if len(frame) <= 1:
                continue
            if frame[:1] == frames.ENDING:
                return _exit_status(frame[1:])
            await peer.send(frame)
    raise UnavailableError("The connection to the task was lost. See `pai job status`.")


def _exit_status(text: bytes) -> int:
    status = json.loads(text)
    if status["status"] == "Success":
        return 0
    for cause in status.get("details", {}).get("causes", ()):
        if cause.get("reason") == "ExitCode":
            return int(cause["message"])
    raise UnavailableError(f"The task cannot be entered. Kubernetes says: {status.get('message')}")
