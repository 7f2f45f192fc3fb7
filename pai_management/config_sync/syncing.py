"""`config push` and `pull`. Each file is compared with what both sides last had in common."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from pai_formats.documents import read_text
from pai_formats.problems import PaiError, Problem
from pai_management.bundle.lock_file import LOCK_FILE_NAME
from pai_management.config import Configuration, file_names
from pai_management.config_sync import logins
from pai_management.config_sync.cluster_copy import Copy, pack, write_copy
from pai_management.config_sync.files import (
    Digests,
    SharedFile,
    digests_of,
    named_files,
    omissions,
    read_common,
    read_folder,
    write_common,
)
from pai_management.local_files import write_atomically
from pai_management.services.api import Api

_OF_KUBERNETES = (file_names.KUBERNETES, file_names.ROLES)


@dataclass(frozen=True)
class Differences:
    """Files that differ between the folder and the cluster, by who changed them."""

    here: frozenset[str]
    there: frozenset[str]

    @classmethod
    def of(cls, local: Digests, stored: Digests, common: Digests) -> "Differences":
        differing = {name for name in {*local, *stored} if local.get(name) != stored.get(name)}
        return cls(
            here=frozenset(name for name in differing if local.get(name) != common.get(name)),
            there=frozenset(name for name in differing if stored.get(name) != common.get(name)),
        )


@dataclass(frozen=True)
class Push:
    folder: Path
    replacing: Copy | None
    changed: list[str]
    omissions: list[Problem]
    packed: bytes = field(repr=False)
    digests: Digests

    @property
    def revision(self) -> int:
        return (self.replacing.revision if self.replacing else 0) + bool(self.changed)

    def carry_out(self, api: Api) -> None:
        if self.changed:
            write_copy(api, self.packed, self.replacing)
        write_common(self.folder, self.digests)


def plan_push(
    config: Configuration, copy: Copy | None, *, force: bool = False, only_services: bool = False
) -> Push:
    """Refuses a folder that lacks what another admin has pushed."""
    folder, stored = config.folder, copy.files if copy else {}
    local = read_folder(folder, also=[*named_files(config), *stored])
    common = read_common(folder) if copy else {}
    differences = Differences.of(digests_of(local), digests_of(stored), common)
    if differences.there and not force:
        cause = f"This folder lacks the changes to {_listed(differences.there)} of {copy}."
        fix = (
            f"Run `paictl config pull -o {folder}`, which keeps your own changes. "
            "`paictl config push --force` discards theirs."
        )
        raise PaiError(Problem(cause, fix, str(folder)))
    changed = sorted(differences.here | differences.there)
    if only_services and copy:
        changed = [name for name in changed if file_names.usual_name(name) not in _OF_KUBERNETES]
    files = {name: file for name, file in stored.items() if name not in changed}
    files |= {name: local[name] for name in changed if name in local}
    packed = pack(config.services.cluster_id, files, copy)
    return Push(folder, copy, changed, list(omissions(config, local)), packed, digests_of(files))


@dataclass(frozen=True)
class Pull:
    folder: Path
    copy: Copy
    written: Mapping[str, SharedFile]
    """With this admin's logins."""
    removed: list[str]
    set_aside: list[str]
    """Changed on both sides. The folder's version is kept as NAME.mine."""
    unpushed: list[str]

    def carry_out(self) -> None:
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        for name in self.set_aside:
            write_atomically(self.folder / f"{name}.mine", read_text(self.folder / name))
        for name, file in self.written.items():
            write_atomically((self.folder / name).resolve(), file.text, file.mode & 0o755)
        for name in self.removed:
            (self.folder / name).unlink()
        write_common(self.folder, digests_of(self.copy.files))


def plan_pull(folder: Path, copy: Copy, own_login: Mapping[str, str], *, force: bool) -> Pull:
    """`own_login` has keys of `default-machine-properties`, to be set in the folder."""
    common = read_common(folder)
    local = read_folder(folder, also=[*copy.files, *common])
    differences = Differences.of(digests_of(local), digests_of(copy.files), common)
    # Nobody edits the lock file, and the cluster's is the one that its machines were given.
    conflicts = (differences.here & differences.there).intersection(local) - {LOCK_FILE_NAME}
    if conflicts and not force:
        cause = f"Both this folder and {copy} have changed {_listed(conflicts)}."
        fix = "Add --force, which keeps your version as NAME.mine, and make your changes again."
        raise PaiError(Problem(cause, fix, str(folder)))

    removed = sorted(differences.there.difference(copy.files))
    written = {
        name: _with_own_logins(folder, name, copy.files[name], local)
        for name in sorted(differences.there.intersection(copy.files))
    }
    if own_login:
        name = _file_for_defaults({*local, *copy.files}.difference(removed))
        before = written[name].text if name in written else _text_at(folder / name)
        text = logins.with_logins(before, logins.as_defaults(name, own_login))
        if text != _text_at(folder / name):
            written[name] = SharedFile(text, 0o600)
    unpushed = sorted(differences.here - differences.there)
    return Pull(folder, copy, written, removed, sorted(conflicts), unpushed)


def _with_own_logins(
    folder: Path, name: str, file: SharedFile, local: Collection[str]
) -> SharedFile:
    if not logins.holds_logins(name):
        return file
    own = logins.read_logins(read_text(folder / name)) if name in local else {}
    return SharedFile(logins.with_logins(file.text, own), 0o600)


def _file_for_defaults(names: Iterable[str]) -> str:
    by_usual_name = {file_names.usual_name(name): name for name in names}
    choices = (file_names.MACHINES, file_names.LAYOUT, file_names.INSTALLER)
    return next((by_usual_name[c] for c in choices if c in by_usual_name), file_names.INSTALLER)


def _text_at(path: Path) -> str:
    return read_text(path) if path.exists() else ""


def _listed(names: Iterable[str]) -> str:
    return ", ".join(sorted(names))
