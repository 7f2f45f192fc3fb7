"""Which files of a folder are shared, and what the folder last had in common with the cluster."""

import hashlib
import stat
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from pai_formats.documents import parse_yaml, read_text
from pai_formats.documents.text import read_bytes
from pai_formats.problems import Problem
from pai_management.bundle.lock_file import LOCK_FILE_NAME
from pai_management.config import Configuration, file_names
from pai_management.config_sync.logins import holds_logins, without_blank_logins, without_logins
from pai_management.local_files import read_note, write_note

Digests = Mapping[str, str]

_AT_THE_TOP = {
    *file_names.MACHINE_LISTS,
    file_names.WORKER_TABLE,
    file_names.INSTALLER,
    file_names.KUBERNETES,
    file_names.SERVICES,
    file_names.ROLES,
    file_names.SECRETS,
    LOCK_FILE_NAME,
}
_FOLDERS = ("services", "images", "tls")
_COMMON = ".pushed.json"
_FORMAT = 1


@dataclass(frozen=True)
class SharedFile:
    text: str = field(repr=False)
    mode: int


def read_folder(folder: Path, also: Iterable[str] = ()) -> dict[str, SharedFile]:
    """By path within the folder, and without logins. What is not text is left out."""
    files = {}
    for name in sorted({*_usual_names(folder), *also}):
        if (path := folder / name).is_file():
            with suppress(UnicodeDecodeError):
                files[name] = SharedFile(
                    _shared_text(path, name), stat.S_IMODE(path.stat().st_mode)
                )
    return files


def named_files(config: Configuration) -> list[str]:
    """Those in the folder that its keys name, such as a certificate."""
    within = (path for path in _named_paths(config) if _is_within(path, config.folder))
    return [str(path.relative_to(config.folder)) for path in within]


def omissions(config: Configuration, shared: Iterable[str]) -> Iterator[Problem]:
    for path in _named_paths(config):
        if not _is_within(path, config.folder):
            cause = "It lies outside the folder, so other admins will not get it."
            yield Problem(cause, "Move it into the folder, and name it there.", str(path))
    for name in sorted(set(_usual_names(config.folder)).difference(shared)):
        cause = "It is not UTF-8 text, so other admins will not get it."
        yield Problem(cause, "Give it to them yourself.", str(config.folder / name))


def is_safe_name(name: str) -> bool:
    parts = name.split("/")
    return all(part and part[0] != "." and "\0" not in part for part in parts)


def digests_of(files: Mapping[str, SharedFile]) -> Digests:
    def digest(name: str, text: str) -> str:
        alike = without_blank_logins(text) if holds_logins(name) else text
        return hashlib.sha256(alike.encode()).hexdigest()

    return {name: digest(name, file.text) for name, file in files.items()}


def read_common(folder: Path) -> Digests:
    """With no record, any difference from the cluster's copy is a conflict, which is safe."""
    return read_note(folder / _COMMON, _FORMAT, lambda stored: dict(stored["files"])) or {}


def write_common(folder: Path, digests: Digests) -> None:
    if digests != read_common(folder):
        write_note(folder / _COMMON, _FORMAT, files=digests)


def _usual_names(folder: Path) -> Iterator[str]:
    paths = [path for path in folder.glob("*") if file_names.usual_name(path.name) in _AT_THE_TOP]
    paths += (path for name in _FOLDERS for path in (folder / name).rglob("*"))
    names = (str(path.relative_to(folder)) for path in paths if path.is_file())
    return (name for name in names if is_safe_name(name) and not name.endswith((".mine", "~")))


def _shared_text(path: Path, name: str) -> str:
    if file_names.usual_name(name) not in _AT_THE_TOP:
        return read_bytes(path).decode()
    text = read_text(path)
    if not holds_logins(name):
        return text
    parse_yaml(text, str(path))  # Its errors name the line.
    return without_logins(text, str(path))


def _named_paths(config: Configuration) -> list[Path]:
    tls, upstreams = config.services.tls, config.services.registry.upstreams
    paths = [
        *((tls.certificate_file, tls.key_file) if tls else ()),
        *(u.ca_file for u in upstreams),
    ]
    return [path for path in paths if path]


def _is_within(path: Path, folder: Path) -> bool:
    return path.is_relative_to(folder) and is_safe_name(str(path.relative_to(folder)))
