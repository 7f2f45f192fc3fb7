"""Everything that reaches the terminal: steps, tables, warnings and errors."""

import os
import textwrap
import time
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

import click
import rich.progress
from rich.console import Console
from rich.table import Table
from rich.text import Text

from pai_formats.problems import PaiError, Problem
from pai_management.progress import Progress

# Markup is off because users' text, such as a log line, may hold brackets.
stdout = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
stderr = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)


@contextmanager
def terminal_progress() -> Iterator[Progress]:
    """Spinners and bars on a terminal; one plain line per finished step when piped."""
    display = rich.progress.Progress(
        rich.progress.SpinnerColumn(),
        rich.progress.TextColumn("{task.description}", markup=False),
        _TransferColumn(rich.progress.BarColumn(bar_width=24)),
        _TransferColumn(rich.progress.DownloadColumn()),
        rich.progress.TimeElapsedColumn(),
        console=stdout,
        transient=True,
        disable=not stdout.is_terminal,
    )
    display.start()
    try:
        yield _TerminalProgress(display)
    finally:
        if stdout.is_terminal:
            display.stop()


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(*headings, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(str(cell)) for cell in row))
    # A pipe has no width to fold to, and its reader wants one line per row.
    console = stdout if stdout.is_terminal else Console(width=10_000)
    with console.capture() as capture:
        console.print(table)
    for line in capture.get().splitlines():
        click.echo(line.rstrip())


def print_warning(problem: Problem) -> None:
    stderr.print(_describe("warning", "yellow", problem))


def print_failure(error: Exception) -> None:
    if os.environ.get("PAICTL_DEBUG"):
        traceback.print_exception(error)
    for problem in _problems_of(error):
        stderr.print(_describe("error", "red", problem))


def confirm(question: str, assume_yes: bool) -> None:
    """Returns only if the admin agrees. A script may pipe the answer in, as with OpenPAI."""
    if assume_yes:
        return
    try:
        agreed = click.confirm(question)
    except click.Abort:
        click.echo()
        agreed = False
    if not agreed:
        raise PaiError(Problem("Not confirmed, so nothing was changed.", "Answer y, or add --yes."))


class _TerminalProgress(Progress):
    def __init__(self, display: rich.progress.Progress) -> None:
        self._display = display

    @contextmanager
    def step(self, title: str) -> Iterator[None]:
        started = time.monotonic()
        task = self._display.add_task(title, total=None)
        mark = ("✗ ", "red")
        try:
            yield
            mark = ("✓ ", "green")
        finally:
            self._display.remove_task(task)
            seconds = time.monotonic() - started
            stdout.print(Text.assemble(mark, title, (f" ({seconds:.1f} s)", "dim")))

    @contextmanager
    def transfer(self, title: str, total_bytes: int | None) -> Iterator[Callable[[int], None]]:
        task = self._display.add_task(title, total=total_bytes, is_transfer=True)
        try:
            yield lambda size: self._display.advance(task, size)
        finally:
            self._display.remove_task(task)

    def note(self, text: str) -> None:
        stdout.print(text)

    def warn(self, problem: Problem) -> None:
        print_warning(problem)


class _TransferColumn(rich.progress.ProgressColumn):
    """Shows another column for transfers, and nothing for steps."""

    def __init__(self, column: rich.progress.ProgressColumn) -> None:
        super().__init__()
        self._column = column

    def render(self, task: rich.progress.Task) -> rich.console.RenderableType:
        return self._column.render(task) if task.fields.get("is_transfer") else ""


def _problems_of(error: Exception) -> Sequence[Problem]:
    if isinstance(error, PaiError):
        return error.problems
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
