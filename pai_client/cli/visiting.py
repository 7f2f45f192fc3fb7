"""What the commands that reach into a task share: waiting for it, and staying while it runs."""

import asyncio
import socket
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, NoReturn

import click

from pai_client.cli import options
from pai_client.cli.reports import ending_note, exit_code_for, note
from pai_client.cli.watching import INTERRUPTED, telling_why_it_waits
from pai_client.client import Client, select_tasks
from pai_client.patience import Patience
from pai_client.records import JobStatus
from pai_formats.problems import PaiError, Problem

if TYPE_CHECKING:
    from pai_client.entering import Entrance

_POLL_SECONDS = 3
_ENDING_SECONDS = 15
_LOG_LINES = 15

role = click.option("--role", metavar="NAME", help="The task's role. Default: the first.")
index = click.option(
    "--index", metavar="N", type=click.IntRange(0), default=0, help="The task's index in its role."
)


@dataclass(frozen=True)
class Visit:
    client: Client
    status: JobStatus
    entrance: "Entrance"

    @classmethod
    def of(cls, job: str, role: str | None = None, index: int = 0) -> "Visit":
        """Waits until the task runs."""
        client = options.open_client()
        for status in telling_why_it_waits(client.watch(job)):
            if status.user != client.user():
                cause = f"Only {status.user} can enter the tasks of {status.user}."
                raise PaiError(Problem(cause, "Its output is in `pai job logs`.", status.id))
            task = select_tasks(status, role, index)[0]
            if task.state == "RUNNING":
                return cls(client, status, client.entrance(status.id, task.role, task.index))
        raise ended(client, status)

    def forward_to_the_end(self, ports: Sequence[tuple[Sequence[socket.socket], int]]) -> NoReturn:
        """Carries each group of listeners to its port in the task. Exits as the job does."""
        from pai_client.forwarding import forward
        from pai_client.racing import first_of

        async def stay() -> JobStatus:
            forwards = (forward(listeners, self.entrance, port) for listeners, port in ports)
            return await first_of(self._ending(), *forwards)

        final = asyncio.run(stay())
        note(ending_note(final))
        sys.exit(exit_code_for(final))

    def explain_if_ending(self) -> None:
        """After a broken connection. The server hears of a task's end a moment after we do."""
        try:
            final = self.client.wait(self.status.id, timeout=_ENDING_SECONDS)
        except PaiError:
            return
        raise ended(self.client, final)

    async def _ending(self) -> JobStatus:
        status, patience = self.status, Patience()
        while not status.has_ended:
            await asyncio.sleep(_POLL_SECONDS)
            with patience.through_outage():
                status = await asyncio.to_thread(self.client.status, status.id)
        return status


def ended(client: Client, status: JobStatus) -> PaiError:
    log = client.logs(status.id) if status.state == "FAILED" else ""
    tail = "\n".join(log.splitlines()[-_LOG_LINES:])
    return PaiError(Problem(ending_note(status), "", detail=tail))


@contextmanager
def on_interrupt(farewell: str = "") -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        note(f"\n{farewell}".rstrip())
        sys.exit(INTERRUPTED)
