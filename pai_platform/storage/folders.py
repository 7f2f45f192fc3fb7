"""Walking folders that their owner's tasks may be changing, with no link ever followed."""

import errno
import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath

from pai_platform.storage.layout import Owner

_FOLDER = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW
# Whoever a task runs as, it is in the group that has its user's uid as number.
FOLDER_MODE, FILE_MODE, PROGRAM_MODE = 0o2775, 0o664, 0o775
_PRIVATE_MODE = 0o2770


@contextmanager
def opened(top: Path, folder: PurePosixPath, *, make_for: Owner | None = None) -> Iterator[int]:
    """A descriptor of the folder. Each step starts from the last, so a swap cannot divert it."""
    descriptor = os.open(top, _FOLDER)
    try:
        for name in folder.parts:
            if make_for:
                _make(descriptor, name, make_for)
            parent, descriptor = descriptor, _enter(descriptor, name)
            os.close(parent)
        yield descriptor
    finally:
        os.close(descriptor)


def provide(top: Path, owner: Owner) -> None:
    """Makes the user's folders, or corrects those that kubelet made for an early task."""
    for folder in owner.folders:
        (top / folder.parent).mkdir(exist_ok=True)
        (top / folder).mkdir(exist_ok=True)
        if (top / folder).stat().st_uid != owner.uid:
            with opened(top, folder) as descriptor:
                give(descriptor, owner, FOLDER_MODE if folder == owner.data_sets else _PRIVATE_MODE)


def give(descriptor: int, owner: Owner, mode: int) -> None:
    as_for_the_group = mode >> 3 & 0o7
    os.fchmod(descriptor, mode | as_for_the_group if owner.has_open_modes else mode)
    os.fchown(descriptor, owner.uid, owner.uid)


def bytes_below(folder: Path | str, parent: int | None = None) -> int:
    total = 0
    for _, _, names, descriptor in os.fwalk(folder, onerror=_unless_gone, dir_fd=parent):
        for name in names:
            with suppress(FileNotFoundError):
                total += os.lstat(name, dir_fd=descriptor).st_size
    return total


def erase(top: Path, owner: Owner) -> None:
    for folder in owner.folders:
        if (top / folder).exists():
            shutil.rmtree(top / folder)


def _make(parent: int, name: str, owner: Owner) -> None:
    try:
        os.lstat(name, dir_fd=parent)
    except FileNotFoundError:
        with suppress(FileExistsError):
            os.mkdir(name, dir_fd=parent)
        descriptor = _enter(parent, name)
        try:
            give(descriptor, owner, FOLDER_MODE)
        finally:
            os.close(descriptor)


def _enter(parent: int, name: str) -> int:
    try:
        return os.open(name, _FOLDER, dir_fd=parent)
    except NotADirectoryError:
        if stat.S_ISLNK(os.lstat(name, dir_fd=parent).st_mode):
            raise OSError(errno.ELOOP, os.strerror(errno.ELOOP)) from None
        raise


def _unless_gone(error: OSError) -> None:
    if not isinstance(error, FileNotFoundError | NotADirectoryError):
        raise error
