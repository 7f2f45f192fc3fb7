"""Jobs as tables and sentences."""

import logging
from collections.abc import Sequence
from datetime import UTC, datetime

import click

from pai_client.cli.output import print_table
from pai_client.records import JobStatus, JobSummary

_MOST_TASKS_SHOWN = 50


def note(text: str) -> None:
    """On standard error, which leaves standard output to the job's own."""
    click.echo(text, err=True)


def show_library_warnings() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("pai: %(message)s"))
    logging.getLogger("pai_client").handlers = [handler]


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def print_jobs(jobs: Sequence[JobSummary], with_users: bool) -> None:
    print_table(
        ["JOB", "STATE", "TASKS", "GPUS", "SUBMITTED", "RAN FOR", "NOTE"],
        (
            (
                job.id if with_users or "~" in job.name else job.name,
                job.state,
                job.task_count,
                job.gpu_count,
                local_time(job.submitted_at),
                _run_time(job),
                explanation(job) if job.state in ("WAITING", "RUNNING", "FAILED") else "",
            )
            for job in jobs
        ),
    )


def print_status(status: JobStatus) -> None:
    facts = {
        "Job": status.id,
        "State": f"{status.state}  {explanation(status)}".strip(),
        "Virtual cluster": status.virtual_cluster,
        "Pool": status.pool,
        "Submitted": local_time(status.submitted_at),
        "Ran for": _run_time(status),
        "Attempts": status.attempt + 1,
    }
    for name, value in facts.items():
        if value:
            click.echo(f"{name + ':':<17}{value}")
    click.echo()
    # Of many tasks, the failed ones are those that people look for.
    tasks = sorted(status.tasks, key=lambda task: task.state != "FAILED")
    print_table(
        ["TASK", "STATE", "MACHINE", "ADDRESS", "EXIT CODE"],
        (
            (
                f"{task.role}-{task.index}",
                task.state,
                task.machine or "",
                task.address or "",
                "" if task.exit_code is None else task.exit_code,
            )
            for task in tasks[:_MOST_TASKS_SHOWN]
        ),
    )
    if len(tasks) > _MOST_TASKS_SHOWN:
        click.echo(f"{len(tasks) - _MOST_TASKS_SHOWN} more. --json shows them all.")


def explanation(job: JobSummary) -> str:
    place = f"Place {job.queue_position} in the queue. " if job.queue_position else ""
    return f"{place}{job.reason}".strip()


def ending_note(status: JobStatus) -> str:
    verb = "was stopped" if status.state == "STOPPED" else status.state.lower()
    return f"Job {status.name} {verb}. {'' if status.succeeded else status.reason}".strip()


def exit_code_for(status: JobStatus) -> int:
    """The failed command's own code where there is one, so that `pai run` is like running it."""
    if status.succeeded:
        return 0
    code = status.exit_code or 0
    return code if status.state == "FAILED" and 0 < code < 256 else 1


def local_time(time: datetime | None) -> str:
    return f"{time.astimezone():%Y-%m-%d %H:%M}" if time else ""


def _run_time(job: JobSummary) -> str:
    if job.started_at is None:
        return ""
    seconds = max(0, round(((job.ended_at or datetime.now(UTC)) - job.started_at).total_seconds()))
    return f"{seconds // 3600}:{seconds // 60 % 60:02}:{seconds % 60:02}"
