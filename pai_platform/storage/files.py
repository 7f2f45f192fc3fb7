"""The home and the data sets as one user may use them, by the paths that their tasks see."""

import errno
import fcntl
import hashlib
import os
import posixpath
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import BinaryIO

from pai_platform.errors import (
    ConflictFileError,
    ForbiddenUserError,
    InvalidParametersError,
    QuotaExceededError,
)
from pai_platform.settings import Settings
from pai_platform.storage import folders, quotas
from pai_platform.storage.entries import Entry
from pai_platform.storage.failures import reaching
from pai_platform.storage.layout import DATA_SETS, DATA_SETS_IN_TASK, TOP, Owner
from pai_platform.store import Database

_LONGEST_PATH = 4095
_AT_ONCE = "at-once:"
"""Marks an upload that is one request. No other replaces it, so two writers both succeed."""


@dataclass(frozen=True)
class _Place:
    top: Path
    shown: PurePosixPath
    stored: PurePosixPath


class Files:
    def __init__(self, database: Database, settings: Settings, owner: Owner) -> None:
        self._database, self._settings, self._owner = database, settings, owner

    def stat(self, path: str) -> Entry:
        with self._place(path) as place, folders.opened(place.top, place.stored.parent) as parent:
            return Entry.of(place.shown, os.lstat(place.stored.name, dir_fd=parent))

    def entries(self, path: str) -> list[Entry]:
        """What a folder holds, by name. Anything else lists itself."""
        if (itself := self.stat(path)).kind != "folder":
            return [itself]
        found = []
        with self._place(path) as place, folders.opened(place.top, place.stored) as folder:
            for name in sorted(entry.name for entry in os.scandir(folder)):
                with suppress(FileNotFoundError):
                    found.append(Entry.of(place.shown / name, os.lstat(name, dir_fd=folder)))
        return found

    def open(self, path: str, offset: int = 0) -> BinaryIO:
        with self._place(path) as place, folders.opened(place.top, place.stored.parent) as parent:
            # O_PATH opens nothing, so a device or a pipe that a task has made is never touched.
            handle = os.open(place.stored.name, os.O_PATH | os.O_NOFOLLOW, dir_fd=parent)
            try:
                kind = Entry.of(place.shown, os.fstat(handle)).kind
                if kind == "link":
                    raise OSError(errno.ELOOP, os.strerror(errno.ELOOP))
                if kind == "other":
                    raise ConflictFileError(f"{place.shown} is not an ordinary file.")
                file = Path(f"/proc/self/fd/{handle}").open("rb")  # noqa: SIM115
                file.seek(min(offset, os.fstat(handle).st_size))
                return file
            finally:
                os.close(handle)

    def make_folder(self, path: str) -> None:
        with self._place(path, to_change=True) as place:
            self._check_room(place, 0)
            with folders.opened(place.top, place.stored, make_for=self._owner):
                pass

    def write(self, path: str, content: bytes, *, executable: bool = False) -> None:
        """Readers see the old content or all of the new."""
        upload = _AT_ONCE + secrets.token_hex(16)
        self.append(path, upload, 0, content)
        self.finish(path, upload, len(content), executable=executable)

    def received(self, path: str, upload: str, size: int = 0) -> int:
        """How far an upload has come. `upload` is the client's name for the content."""
        with self._place(path, to_change=True) as place:
            partial = self._partial(place, upload)
            received = partial.stat().st_size if partial.exists() else 0
            if size > received:
                older = self._older_partials(place, upload)
                self._check_room(place, size - received - sum(older.values()))
            return received

    def append(self, path: str, upload: str, offset: int, content: bytes) -> int:
        """The first part replaces whatever else was on its way to that path."""
        with self._place(path, to_change=True) as place:
            older = {} if offset else self._older_partials(place, upload)
            self._check_room(place, len(content) - sum(older.values()))
            self._drop(older)
            with self._uploading(place, upload, offset) as file:
                file.write(content)
        quotas.count(self._database, self._owner.uid, len(content))
        return offset + len(content)

    def finish(
        self,
        path: str,
        upload: str,
        size: int,
        sha256: str | None = None,
        *,
        executable: bool = False,
    ) -> None:
        """Puts a whole upload in its place."""
        owner = self._owner
        with self._place(path, to_change=True) as place:
            partial = self._partial(place, upload)
            with self._uploading(place, upload, size) as file:
                mode = folders.PROGRAM_MODE if executable else folders.FILE_MODE
                folders.give(file.fileno(), owner, mode)
            if sha256 and _sha256(partial) != sha256.lower():
                partial.unlink()
                quotas.count(self._database, owner.uid, -size)
                raise ConflictFileError(f"{place.shown} arrived damaged. Upload it again.")
            with folders.opened(place.top, place.stored.parent, make_for=owner) as parent:
                replaced = _size(parent, place.stored.name)
                os.replace(partial, place.stored.name, dst_dir_fd=parent)
        if replaced:
            quotas.count(self._database, owner.uid, -replaced)

    def drop_uploads(self) -> int:
        """Returns the bytes that this frees."""
        with self._place("~") as place:
            return self._drop(_sizes((place.top / self._owner.uploads).iterdir()))

    def move(self, path: str, to: str) -> None:
        self.stat(path)
        with self._place(path, to_change=True) as old:
            if old.stored in self._owner.folders:
                raise ForbiddenUserError(f"{old.shown} itself stays. Move what is in it.")
        with (
            self._place(to, to_change=True) as new,
            folders.opened(old.top, old.stored.parent) as source,
            folders.opened(new.top, new.stored.parent) as target,
        ):
            with suppress(FileNotFoundError):
                os.lstat(new.stored.name, dir_fd=target)
                raise ConflictFileError(f"{new.shown} exists already.")
            if new.stored.is_relative_to(old.stored):
                raise ConflictFileError(f"{old.shown} cannot move into itself.")
            os.rename(old.stored.name, new.stored.name, src_dir_fd=source, dst_dir_fd=target)

    def remove(self, path: str, *, recursive: bool = False) -> None:
        kind = self.stat(path).kind
        with (
            self._place(path, to_change=True) as place,
            folders.opened(place.top, place.stored.parent) as parent,
        ):
            name = place.stored.name
            if place.stored in self._owner.folders:
                raise ForbiddenUserError(f"{place.shown} itself stays. Remove what is in it.")
            if kind != "folder":
                freed = _size(parent, name)
                os.unlink(name, dir_fd=parent)
            else:
                freed = folders.bytes_below(name, parent) if recursive else 0
                (shutil.rmtree if recursive else os.rmdir)(name, dir_fd=parent)
        quotas.count(self._database, self._owner.uid, -min(freed, quotas.MOST_BYTES))

    @contextmanager
    def _place(self, path: str, *, to_change: bool = False) -> Iterator[_Place]:
        owner, shown = self._owner, self._absolute(path)
        if shown.is_relative_to(owner.home_in_task):
            stored = owner.home / shown.relative_to(owner.home_in_task)
        elif not shown.is_relative_to(DATA_SETS_IN_TASK):
            yours = f"{owner.home_in_task} and {DATA_SETS_IN_TASK}"
            raise ForbiddenUserError(f"{shown} is outside the folders that you can reach: {yours}.")
        elif to_change and not shown.is_relative_to(owner.data_sets_in_task):
            yours = f"Your own data sets are in {owner.data_sets_in_task}."
            raise ForbiddenUserError(f"{shown} is not yours to change. {yours}")
        else:
            stored = DATA_SETS / shown.relative_to(DATA_SETS_IN_TASK)
        with reaching(self._settings, shown) as top:
            folders.provide(top, owner)
            yield _Place(top, shown, stored)

    def _check_room(self, place: _Place, size: int) -> None:
        usage = quotas.usage_of(self._database, self._settings, self._owner.name)
        if usage.used_bytes + size > usage.quota_bytes:
            raise QuotaExceededError(f"{place.shown} does not fit. {usage} {quotas.MAKE_ROOM}")

    def _absolute(self, path: str) -> PurePosixPath:
        if "\0" in path or not _is_text(path) or len(path.encode()) > _LONGEST_PATH:
            raise InvalidParametersError(f"A path is up to {_LONGEST_PATH} bytes of text, no NUL.")
        relative = f".{path[1:]}" if path.partition("/")[0] == "~" else path
        normal = posixpath.normpath(posixpath.join(self._owner.home_in_task, relative))
        return PurePosixPath("/", normal.lstrip("/"))

    def _partial(self, place: _Place, upload: str) -> Path:
        suffix = "whole" if upload.startswith(_AT_ONCE) else "part"
        return place.top / self._owner.uploads / f"{_key(place.shown)}.{_key(upload)}.{suffix}"

    def _older_partials(self, place: _Place, upload: str) -> dict[Path, int]:
        own = self._partial(place, upload)
        return _sizes(set(own.parent.glob(f"{_key(place.shown)}.*.part")) - {own})

    def _drop(self, partials: dict[Path, int]) -> int:
        for partial in partials:
            partial.unlink(missing_ok=True)
        if freed := sum(partials.values()):
            quotas.count(self._database, self._owner.uid, -freed)
        return freed

    @contextmanager
    def _uploading(self, place: _Place, upload: str, expected: int) -> Iterator[BinaryIO]:
        with self._partial(place, upload).open("ab") as file:
            # A client that has lost patience may send the same part again, while this is written.
            fcntl.flock(file, fcntl.LOCK_EX)
            if (size := os.fstat(file.fileno()).st_size) != expected:
                raise ConflictFileError(f"{size} bytes of {place.shown} are here, not {expected}.")
            yield file


def files_of(database: Database, settings: Settings, name: str) -> Files:
    return Files(database, settings, _owner(database, settings, name))


def erase_files(database: Database, settings: Settings, name: str) -> None:
    """The user's home and data sets."""
    owner = _owner(database, settings, name)
    with reaching(settings, owner.home_in_task) as top:
        folders.erase(top, owner)


def kept_home(database: Database, settings: Settings, name: str) -> str:
    """Where an admin finds the home on the master, also after its user has been removed."""
    return str(settings.storage.mount / TOP / _owner(database, settings, name).home)


def _owner(database: Database, settings: Settings, name: str) -> Owner:
    return Owner(name, quotas.usage_of(database, settings, name).uid, settings.storage.is_built_in)


def _is_text(path: str) -> bool:
    return not any("\ud800" <= character <= "\udfff" for character in path)


def _size(parent: int, name: str) -> int:
    try:
        return os.lstat(name, dir_fd=parent).st_size
    except FileNotFoundError:
        return 0


def _sizes(paths: Iterable[Path]) -> dict[Path, int]:
    sizes = {}
    for path in paths:
        with suppress(FileNotFoundError):
            sizes[path] = path.stat().st_size
    return sizes


def _key(name: object) -> str:
    return hashlib.sha256(ascii(str(name)).encode()).hexdigest()


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
