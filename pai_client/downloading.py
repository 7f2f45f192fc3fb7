"""Fetching files and folders. Each file takes its name only once it is whole."""

import hashlib
import logging
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from pai_client.transfers import PART_BYTES, Copy, Transfer
from pai_formats.problems import PaiError, Problem

if TYPE_CHECKING:
    from pai_client.files import FileEntry

logger = logging.getLogger("pai_client")


class Download(Transfer):
    def run(self, remote: str, local: Path) -> None:
        self._folders = [local.parent]
        copies = list(self._plan(self._files.stat(remote), local))
        for folder in self._folders:
            folder.mkdir(parents=True, exist_ok=True)
        self._copy_all(copies)

    def _plan(self, entry: "FileEntry", local: Path) -> Iterator[Copy]:
        if local.exists() and not (local.is_dir() if entry.kind == "folder" else local.is_file()):
            cause = f"{entry.path} is a {entry.kind}, and cannot take the place of this."
            raise PaiError(Problem(cause, "Remove it, or choose another name.", str(local)))
        if entry.kind != "folder":
            may_be_there = local.exists() and local.stat().st_size == entry.size
            yield Copy(local, entry.path, entry.size, may_be_there, entry.executable)
            return
        self._folders.append(local)
        for child in self._files.ls(entry.path):
            if child.kind not in ("file", "folder"):
                logger.warning("%r is left out: it is neither a file nor a folder.", child.path)
            elif not _is_usable(child.name):
                logger.warning("%r is left out: its name cannot be used here.", child.path)
            else:
                yield from self._plan(child, local / child.name)

    def _complete(self, copy: Copy) -> None:
        super()._complete(copy)
        if copy.makes_a_program:
            # For whoever may read it. Some file systems have no modes.
            with suppress(PermissionError):
                mode = copy.local.stat().st_mode
                copy.local.chmod(mode | (mode & 0o444) >> 2)

    def _copy(self, copy: Copy) -> None:
        # Only a large file is worth resuming, and only if it is still the same one.
        version = self._files.stat(copy.remote) if copy.size > PART_BYTES else None
        key = hashlib.sha256(repr((copy.remote, version)).encode()).hexdigest()[:16]
        partial = copy.local.with_name(f".pai-{key}.part")
        try:
            with partial.open("ab" if version else "wb") as file:
                for block in self._files.read(copy.remote, offset=file.tell()):
                    file.write(block)
                    self._report(copy, file.tell())
            if version and version != self._files.stat(copy.remote):
                partial.unlink()
                fix = "Fetch it again when nothing writes to it."
                raise PaiError(Problem("The file changed while it was fetched.", fix, copy.remote))
            partial.replace(copy.local)
        finally:
            if not version:
                partial.unlink(missing_ok=True)


def _is_usable(name: str) -> bool:
    """Other users name the files of data sets, and on Windows `..\\x` or `C:x` leads elsewhere."""
    return Path(name).name == name != ".." and "\ufffd" not in name
