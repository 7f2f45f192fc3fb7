"""Writing files on the user's own machine."""

import errno
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

NO_SPACE = (errno.ENOSPC, errno.EDQUOT)


def write_atomically(path: Path, text: str | bytes, mode: int = 0o600) -> None:
    """Readers see the old file or the new one, and nobody sees a secret before its mode is set."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with staged_file(path) as file:
        file.write(text.encode() if isinstance(text, str) else text)
        os.fchmod(file.fileno(), mode)


@contextmanager
def staged_file(path: Path) -> Iterator[BinaryIO]:
    """A file that only its owner can read. It takes the path's place if all goes well."""
    descriptor, staged = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with writing_to(path), os.fdopen(descriptor, "wb") as file:
            yield file
        Path(staged).replace(path)
    finally:
        Path(staged).unlink(missing_ok=True)


@contextmanager
def writing_to(path: Path) -> Iterator[None]:
    """A write that finds the disk full names no file, so its error is given this one."""
    try:
        yield
    except OSError as error:
        if error.errno in NO_SPACE:
            error.filename = error.filename or str(path)
        raise
