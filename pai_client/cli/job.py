"""`pai job ...`."""

import sys
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import TypeVar, get_args

import click

from pai_client.cli import job_entering, options, reports, submitting, watching
from pai_client.cli.output import confirm, print_json, print_warning
from pai_client.cli.reports import counted
from pai_client.client import Client
from pai_client.records import State, Submission
from pai_client.transport import RefusedError
from pai_formats.problems import PaiError, Problem

Name = TypeVar("Name")

_job_file = click.argument("file", type=click.Path(allow_dash=True, path_type=Path))
_one_job = click.argument("name", metavar="JOB")
_several_jobs = click.argument("names", metavar="JOB...", nargs=-1, required=True)


@click.group()
@options.master
def job() -> None:
    """Submit, watch, stop and delete jobs.

    JOB is the name of one of your jobs, or USER~NAME.
    """


@job.command()
@_job_file
@options.as_json
def validate(file: Path, as_json: bool) -> None:
    """Check a job file, with no server.

    With --json, prints the job as understood: references filled in, and secrets hidden.
    """
    from pai_formats.jobs import parse_job

    parsed = parse_job(*read_file(file))
    for warning in parsed.warnings:
        print_warning(warning)
    if as_json:
        click.echo(parsed.job.model_dump_json(indent=2))
        return
    tasks, gpus = counted(parsed.job.task_count, "task"), counted(parsed.job.gpu_count, "GPU")
    click.echo(f"{file} is valid: job {parsed.job.name}, with {tasks} and {gpus}.")


@job.command()
@_job_file
@options.master
@click.option("-n", "--name", metavar="NAME", help="Use this name, not the file's.")
@click.option(
    "--code",
    metavar="DIR",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="Upload this folder. Its contents become each task's working directory.",
)
@click.option("-f", "--follow", is_flag=True, help="Show the output, and exit as the job does.")
@options.as_json
def submit(file: Path, name: str | None, code: Path | None, follow: bool, as_json: bool) -> None:
    """Submit a job file, in either of OpenPAI's formats. `-` reads standard input."""
    if follow and as_json:
        raise click.UsageError("--follow and --json both print to standard output. Choose one.")
    text, source = read_file(file)
    client = options.open_client()
    if name is None and code is None:
        submission = client.submit(text, source=source)
    else:
        submission = _submit_amended(client, text, source, name, code)
    for warning in submission.warnings:
        print_warning(warning)
    if as_json:
        print_json(submission)
        return
    click.echo(f"Submitted {submission.id}.", err=follow)
    if follow:
        submitting.follow_to_the_end(client, submission.id)


@job.command("list")
@options.master
@click.option("-a", "--all", "everyone", is_flag=True, help="Everyone's jobs, for admins.")
@click.option("-u", "--user", metavar="NAME", help="That user's jobs, for admins.")
@click.option(
    "-s",
    "--state",
    "states",
    multiple=True,
    type=click.Choice(get_args(State), case_sensitive=False),
    help="Only jobs in this state. May be repeated.",
)
@click.option("--search", metavar="TEXT", help="Only jobs with this in their name.")
@click.option("--limit", metavar="N", type=click.IntRange(1, 49_999), default=50, show_default=True)
@options.as_json
def list_jobs(
    everyone: bool,
    user: str | None,
    states: tuple[str, ...],
    search: str | None,
    limit: int,
    as_json: bool,
) -> None:
    """List your jobs, newest first."""
    client = options.open_client()
    owner = user or (None if everyone else client.user())
    jobs = client.jobs(user=owner, states=states, keyword=search, limit=limit + 1)
    if as_json:
        print_json(jobs[:limit])
    elif jobs:
        reports.print_jobs(jobs[:limit], with_users=everyone or user is not None)
    else:
        click.echo("No jobs.")
    if len(jobs) > limit:
        reports.note(f"These are the newest {limit}. --limit shows more.")


@job.command()
@_one_job
@options.master
@options.as_json
def status(name: str, as_json: bool) -> None:
    """Show a job's state, why it waits or how it ended, and its tasks."""
    (print_json if as_json else reports.print_status)(options.open_client().status(name))


@job.command()
@_one_job
@options.master
@click.option("-f", "--follow", is_flag=True, help="Keep printing until the job ends.")
@click.option("--role", metavar="NAME", help="Only this role's tasks.")
@click.option("--index", metavar="N", type=click.IntRange(0), help="Only the task with this index.")
@click.option("--attempt", metavar="N", type=click.IntRange(0), help="An earlier attempt, from 0.")
def logs(name: str, follow: bool, role: str | None, index: int | None, attempt: int | None) -> None:
    """Print a job's output. With several tasks, each line starts with its task."""
    client = options.open_client()
    if follow:
        final = watching.follow_logs(client, name, role, index, attempt)
        reports.note(reports.ending_note(final))
    else:
        watching.print_logs(client, name, role, index, attempt)


@job.command()
@_one_job
@options.master
@click.option("--timeout", metavar="SECONDS", type=click.FloatRange(0), help="Give up after this.")
@options.as_json
def wait(name: str, timeout: float | None, as_json: bool) -> None:
    """Wait until a job ends, and exit as it did."""
    final = watching.wait_for(options.open_client(), name, timeout)
    if as_json:
        print_json(final)
    else:
        click.echo(reports.ending_note(final))
    sys.exit(reports.exit_code_for(final))


@job.command()
@_several_jobs
@options.master
def stop(names: tuple[str, ...]) -> None:
    """Stop jobs. Their logs are kept."""
    for_each(names, options.open_client().stop, "Stopping")


@job.command()
@_several_jobs
@options.master
@options.assume_yes
def delete(names: tuple[str, ...], assume_yes: bool) -> None:
    """Erase jobs that have ended, with their logs."""
    client = options.open_client()
    confirm(f"Erase {counted(len(names), 'job')}, with logs?", assume_yes)
    for_each(names, client.delete, "Deleted")


job.add_command(job_entering.execute)
job.add_command(job_entering.port_forward)


def read_file(file: Path) -> tuple[str, str]:
    """The text, and what to call it."""
    from pai_formats.documents.text import decode_text, read_text, too_large
    from pai_formats.jobs import MAX_FILE_BYTES

    if str(file) != "-":
        return read_text(file, MAX_FILE_BYTES), str(file)
    content = sys.stdin.buffer.read(MAX_FILE_BYTES + 1)
    if len(content) > MAX_FILE_BYTES:
        raise too_large("stdin", MAX_FILE_BYTES)
    return decode_text(content, "stdin"), "stdin"


def _submit_amended(
    client: Client, text: str, source: str, name: str | None, code: Path | None
) -> Submission:
    from pai_formats.jobs import amend_job, parse_job

    # The amended text has other lines, so the file as written is what locates faults and warnings.
    located = {warning.cause: warning for warning in parse_job(text, source).warnings}
    code_sha256 = submitting.upload(client, code) if code else None
    submission = submitting.submit_generated(client, amend_job(text, source, name, code_sha256))
    warnings = tuple(located.get(warning.cause, warning) for warning in submission.warnings)
    return replace(submission, warnings=warnings)


def for_each(names: Iterable[Name], action: Callable[[Name], None], done: str) -> None:
    """One refusal does not hold up the others."""
    problems: list[Problem] = []
    for name in names:
        try:
            action(name)
        except RefusedError as error:
            problems += error.problems
        else:
            click.echo(f"{done} {name}.")
    if problems:
        raise PaiError(*dict.fromkeys(problems))
