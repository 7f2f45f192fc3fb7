"""Tables, JSON, warnings, errors and questions, as both `pai` and `paictl` show them."""

import dataclasses
import json
import os
import textwrap
import traceback
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

import click
from rich.console import Console
from rich.table import Table
from rich.text import Text

from pai_client.local_files import NO_SPACE
from pai_formats.problems import PaiError, Problem

# Markup is off because users' text, such as a log line, may hold brackets.
stdout = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
stderr = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(*headings, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(str(cell)) for cell in row))
    # A pipe has no width to fold to, and its reader wants one line per row.
    console = stdout if stdout.is_terminal else Console(width=10_000, markup=False, emoji=False)
    with console.capture() as capture:
        console.print(table)
    for line in capture.get().splitlines():
        click.echo(line.rstrip())


def print_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2, default=_jsonable))


def print_warning(problem: Problem) -> None:
    stderr.print(_describe("warning", "yellow", problem))


def print_failure(error: Exception) -> None:
    if os.environ.get("PAICTL_DEBUG"):
        traceback.print_exception(error)
    for problem in _problems_of(error):
        stderr.print(_describe("error", "red", problem))


def confirm(question: str, assume_yes: bool) -> None:
    """Returns only if the user agrees. A script may pipe the answer in, as with OpenPAI."""
    if assume_yes:
        return
    try:
        agreed = click.confirm(question)
    except click.Abort:
        click.echo()
        agreed = False
    if not agreed:
        raise PaiError(Problem("Not confirmed, so nothing was changed.", "Answer y, or add --yes."))


def _jsonable(value: Any) -> object:
    return value.isoformat() if isinstance(value, datetime) else dataclasses.asdict(value)


def _problems_of(error: Exception) -> Sequence[Problem]:
    if isinstance(error, PaiError):
        return error.problems
    if isinstance(error, OSError) and error.errno in NO_SPACE:
        fix = "Make room on it, and run the command again."
        return [Problem("A disk of this computer is full.", fix, where=str(error.filename or ""))]
    if isinstance(error, OSError) and error.filename:
        fix = "Check the path, its permissions and the free space there."
        return [Problem(f"{error.strerror}.", fix, where=str(error.filename))]
    fix = "This is a fault in paictl. Run again with PAICTL_DEBUG=1 and report the output."
    return [Problem(f"Unexpected {type(error).__name__}: {error}", fix)]


def _describe(label: str, colour: str, problem: Problem) -> Text:
    text = Text.assemble((f"{label}: ", f"bold {colour}"), str(problem))
    if problem.detail:
        text.append("\n" + textwrap.indent(problem.detail.rstrip(), "  | ", lambda _: True), "dim")
    if problem.fix:
        text.append("\n  fix: ", "bold").append(problem.fix)
    return text
