"""Between a checkpoint's folder and the parts that travel."""

from __future__ import annotations

import hashlib
import shutil
import uuid
from pathlib import Path
from typing import Any, Callable, Iterator, Mapping

from pai_formats.checkpoints import PART_BYTES, SavedFile, check_files
from pai_formats.problems import PaiError, Problem


def sizes_in(folder: Path) -> list[tuple[str, int]]:
    """Each file's path and size, checked before any is sent. A link stands for its file."""
    sizes = []
    for path in sorted(folder.rglob("*")):
        name = path.relative_to(folder).as_posix()
        if path.is_file():
            sizes.append((name, path.stat().st_size))
        elif path.is_symlink() or not path.is_dir():
            cause = f"{name!r} in the checkpoint is neither a file nor a real folder."
            raise PaiError(Problem(cause, "Save a copy of what it stands for."))
    if sizes:  # A rank may have no share in a checkpoint.
        check_files(sizes)
    return sizes


def parts_of(path: Path) -> Iterator[tuple[str, bytes]]:
    """Each with its SHA-256."""
    with path.open("rb") as file:
        for content in iter(lambda: file.read(PART_BYTES), b""):
            yield hashlib.sha256(content).hexdigest(), content


def assemble(checkpoint: Mapping[str, Any], fetch: Callable[[str], bytes], folder: Path) -> None:
    """Makes a new or empty folder the checkpoint that the server described: all of it, or none."""
    files = [SavedFile(file["path"], file["size"], file["parts"]) for file in checkpoint["files"]]
    check_files([(file.path, file.size) for file in files])
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        cause = "A checkpoint needs a new or empty folder."
        raise PaiError(Problem(cause, "Choose another, or remove this.", str(folder)))
    folder = folder.resolve()
    # An empty folder stays the same one, for it may be a mount point or a shell's own.
    staging = (folder if folder.exists() else folder.parent) / f".pai-{uuid.uuid4().hex}.part"
    staging.mkdir(parents=True)
    try:
        for file in files:
            _write(file, fetch, staging / file.path)
        if staging.parent != folder:
            staging.rename(folder)
            return
        for entry in list(staging.iterdir()):
            entry.rename(folder / entry.name)
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def _write(file: SavedFile, fetch: Callable[[str], bytes], path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    # Exclusive, so that where case does not count, `A` and `a` are not silently one file.
    with path.open("xb") as output:
        for digest in file.parts:
            content = fetch(digest)
            if hashlib.sha256(content).hexdigest() != digest:
                cause = f"{file.path!r} of the checkpoint is damaged: its SHA-256 has changed."
                fix = "Try again. If it lasts, an admin should check the artifact store."
                raise PaiError(Problem(cause, fix))
            output.write(content)
