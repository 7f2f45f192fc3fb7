"""Staying with a job until it ends: its tasks' output, and why it waits."""

import queue
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

import click

from pai_client.cli.reports import explanation, note
from pai_client.client import Client, select_tasks
from pai_client.records import JobStatus, TaskStatus

_MOST_TASKS = 16
_LONGEST_LINE = 2**16
INTERRUPTED = 130


def print_logs(
    client: Client, job: str, role: str | None, index: int | None, attempt: int | None
) -> None:
    tasks = _chosen_tasks(client.status(job), role, index)
    for task in tasks:
        text = client.logs(job, role=task.role, index=task.index, attempt=attempt)
        _print(_labelled([text], task, tasks))


def follow_logs(
    client: Client, job: str, role: str | None, index: int | None, attempt: int | None
) -> JobStatus:
    status = client.status(job)
    attempt = status.attempt if attempt is None else attempt
    tasks = _chosen_tasks(status, role, index)
    with _leaving_the_job_alone(status.id):
        for status in telling_why_it_waits(client.watch(job)):
            if status.state != "WAITING" or status.started_at:
                break
        logs = [client.follow(job, role=t.role, index=t.index, attempt=attempt) for t in tasks]
        _print(
            _merged([_labelled(log, task, tasks) for log, task in zip(logs, tasks, strict=True)])
        )
        return client.wait(job)


def wait_for(client: Client, job: str, timeout: float | None) -> JobStatus:
    with _leaving_the_job_alone(job):
        statuses = telling_why_it_waits(client.watch(job, timeout=timeout))
        return next(status for status in statuses if status.has_ended)


def _chosen_tasks(status: JobStatus, role: str | None, index: int | None) -> list[TaskStatus]:
    tasks = select_tasks(status, role, index)
    if len(tasks) > _MOST_TASKS:
        note(f"Showing {_MOST_TASKS} of {len(tasks)} tasks. Choose others with --role and --index.")
    return tasks[:_MOST_TASKS]


def telling_why_it_waits(statuses: Iterable[JobStatus]) -> Iterator[JobStatus]:
    told = ""
    for status in statuses:
        if status.state == "WAITING" and (reason := explanation(status)) != told:
            note(f"Waiting. {reason}")
            told = reason
        yield status


def _labelled(
    pieces: Iterable[str], task: TaskStatus, tasks: Sequence[TaskStatus]
) -> Iterator[str]:
    """A lone task's output as it is. That of one among several in whole lines, each named."""
    if len(tasks) == 1:
        yield from pieces
        return
    label, rest = f"[{task.role}-{task.index}] ", ""
    for piece in pieces:
        *lines, rest = (rest + piece).split("\n")
        # A progress bar may go on for hours without ending its line.
        if len(rest) > _LONGEST_LINE:
            lines, rest = [*lines, rest], ""
        yield "".join(f"{label}{line}\n" for line in lines)
    if rest:
        yield f"{label}{rest}\n"


def _merged(streams: Sequence[Iterable[str]]) -> Iterator[str]:
    arrivals: queue.Queue[str | Exception | None] = queue.Queue(maxsize=64)
    for stream in streams:
        # Daemons, so that Ctrl-C need not wait for a quiet task.
        threading.Thread(target=_drain, args=(stream, arrivals.put), daemon=True).start()
    for _ in streams:
        while (arrival := arrivals.get()) is not None:
            if isinstance(arrival, Exception):
                raise arrival
            yield arrival


def _drain(stream: Iterable[str], deliver: Callable[[str | Exception | None], None]) -> None:
    try:
        for piece in stream:
            deliver(piece)
    except Exception as error:
        deliver(error)
    deliver(None)


def _print(pieces: Iterable[str]) -> None:
    for piece in pieces:
        # As bytes: the terminal's encoding may lack some of the job's characters.
        click.echo(piece.encode(), nl=False)


@contextmanager
def _leaving_the_job_alone(job: str) -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        note(f"\nThe job goes on. See `pai job logs -f {job}`, or `pai job stop {job}`.")
        sys.exit(INTERRUPTED)
