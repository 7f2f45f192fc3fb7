"""What `pai job submit` and `pai run` do once they have a job's text."""

import sys
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from pai_client.cli.output import stderr
from pai_client.cli.reports import ending_note, exit_code_for, note
from pai_client.cli.watching import follow_logs
from pai_client.client import Client
from pai_client.records import Submission
from pai_client.transport import RefusedError
from pai_formats.problems import PaiError, Problem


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
