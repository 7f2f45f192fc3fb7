"""What `pai job submit`, `pai run` and `pai spark submit` do once they have a job's text."""

import json
import sys
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from pai_client.cli import options
from pai_client.cli.output import print_warning, stderr
from pai_client.cli.reports import ending_note, exit_code_for, note
from pai_client.cli.watching import follow_logs
from pai_client.client import Client
from pai_client.records import Submission
from pai_client.transport import RefusedError
from pai_formats.problems import PaiError, Problem


def start(job: dict[str, Any], code: Path | None, *, detach: bool) -> None:
    """For a job that is described by options. Unless detached, it exits as the job does."""
    _check(job)
    client = options.open_client()
    if code:
        job["extras"]["paictl"]["code"] = upload(client, code)
    submission = submit_generated(client, json.dumps(job))
    for warning in submission.warnings:
        print_warning(warning)
    if detach:
        click.echo(submission.id)
        return
    note(f"Submitted {submission.id}.")
    follow_to_the_end(client, submission.id)


def upload(client: Client, folder: Path) -> str:
    with stderr.status("Uploading the code"):
        return client.upload_code(folder)


def submit_generated(client: Client, text: str) -> Submission:
    """For a text that the user never saw, and whose lines would tell them nothing."""
    try:
        submission = client.submit(text)
    except RefusedError as error:
        raise PaiError(*without_lines(error.problems)) from None
    return replace(submission, warnings=without_lines(submission.warnings))


def without_lines(problems: Iterable[Problem]) -> tuple[Problem, ...]:
    return tuple(replace(problem, where="") for problem in problems)


def follow_to_the_end(client: Client, job: str) -> None:
    status = follow_logs(client, job, role=None, index=None, attempt=0)
    note(ending_note(status))
    sys.exit(exit_code_for(status))


def _check(job: dict[str, Any]) -> None:
    """Before the upload, which may be long."""
    from pai_formats.jobs import parse_job

    try:
        parse_job(json.dumps(job), "")
    except PaiError as error:
        raise PaiError(*without_lines(error.problems)) from None
