"""Making up passwords, asking for them, and handing them over."""

import csv
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import click

from pai_client.cli.reports import note
from pai_client.transport import RefusedError
from pai_formats.problems import PaiError, Problem
from pai_formats.rosters import Person

option = click.option(
    "--ask-password",
    is_flag=True,
    help="Ask for the password, or read it from a pipe. Otherwise one is made up and printed.",
)


def ask(prompt: str, *, is_new: bool = True) -> str:
    if sys.stdin.isatty():
        password = str(click.prompt(prompt, hide_input=True, confirmation_prompt=is_new, err=True))
    elif not (password := sys.stdin.readline().lstrip("\ufeff").rstrip("\r\n")):
        cause = f"{prompt}: standard input has no line for it."
        raise PaiError(Problem(cause, "Give each password on a line of its own."))
    if is_new and len(password) < 6:
        raise PaiError(Problem("The password is shorter than 6 characters.", "Choose another."))
    return password


@contextmanager
def handed_over(people: Sequence[Person], path: Path, delimiter: str) -> Iterator[None]:
    """The file comes before the accounts, so that no account can have a password that is lost."""
    _write(people, path, delimiter)
    try:
        yield
    except RefusedError:
        path.unlink()
        raise
    except BaseException:
        note(f"If `pai user list` shows them, their passwords are in {path}. If not, delete it.")
        raise
    note(f"Their passwords are in {path}, for you alone. Hand them out, then delete it.")


def _write(people: Sequence[Person], path: Path, delimiter: str) -> None:
    try:
        descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    except FileExistsError:
        cause = "This file exists, and may hold passwords that are still needed."
        fix = "Delete it, or name another with --passwords."
        raise PaiError(Problem(cause, fix, str(path))) from None
    # Without the byte-order mark, Excel takes the file for one in its own code page.
    with os.fdopen(descriptor, "w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file, delimiter=delimiter)
        writer.writerow(["username", "password", "email"])
        writer.writerows([person.username, person.password, person.email] for person in people)
        file.flush()
        os.fsync(descriptor)
