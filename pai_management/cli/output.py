"""Everything that reaches the terminal: steps, tables, warnings and errors."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import rich.progress
from rich.text import Text

from pai_client.cli import output
from pai_client.cli.output import (
    print_failure,
    print_json,
    print_table,
    print_warning,
    stderr,
    stdout,
)
from pai_formats.problems import Problem
from pai_management.cli.chosen_folder import folder_in_use
from pai_management.progress import Progress

__all__ = [
    "confirm",
    "print_failure",
    "print_json",
    "print_table",
    "print_warning",
    "stderr",
    "stdout",
    "terminal_progress",
]


def confirm(question: str, assume_yes: bool) -> None:
    """Names the folder, which the admin may not have typed."""
    folder = folder_in_use()
    output.confirm(
        f"This is the cluster of {folder}. {question}" if folder else question, assume_yes
    )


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
