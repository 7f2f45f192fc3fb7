"""Which configuration folder a command works on: -p, or PAI_CONFIG, or the one last used."""

import os
from contextlib import suppress
from pathlib import Path

import click

from pai_management.config.file_names import MACHINE_LISTS
from pai_management.config.loading import find_files
from pai_management.local_files import read_note, write_note

VARIABLE = "PAI_CONFIG"
"""Set but empty, it names no folder, and none is remembered or recalled."""

_FORMAT = 1
_IN_USE = "paictl.folder"


def choose_folder(given: Path | None) -> Path | None:
    if given:
        return use_folder(given)
    if named := os.environ.get(VARIABLE):
        return use_folder(Path(named).expanduser(), f"from {VARIABLE}")
    if last := last_folder():
        return use_folder(last, "last used")
    return None


def use_folder(folder: Path, why: str = "") -> Path:
    """`why` is given for a folder that the admin did not type, and so has to be told of."""
    if why:
        click.echo(f"Configuration: {folder} ({why})", err=True)
    click.get_current_context().meta[_IN_USE] = folder.absolute()
    remember_folder(folder)
    return folder


def folder_in_use() -> Path | None:
    context = click.get_current_context(silent=True)
    return context.meta.get(_IN_USE) if context else None


def remember_folder(folder: Path) -> None:
    """A mistyped path is not remembered, and a home that cannot be written stops no command."""
    memory, folder = _memory(), folder.absolute()
    if memory and holds_configuration(folder) and folder != last_folder():
        with suppress(OSError):
            write_note(memory, _FORMAT, folder=str(folder))


def last_folder() -> Path | None:
    memory = _memory()
    folder = memory and read_note(memory, _FORMAT, lambda stored: Path(stored["folder"]))
    return folder if folder and holds_configuration(folder) else None


def holds_configuration(folder: Path) -> bool:
    try:
        return not find_files(folder).keys().isdisjoint(MACHINE_LISTS)
    except OSError:
        return False


def _memory() -> Path | None:
    if os.environ.get(VARIABLE) == "":
        return None
    state = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state")
    return state / "paictl/last-folder.json"
