"""`cluster backup`: the masters' parts stream over SSH into one file on this computer."""

import fcntl
import hashlib
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO

from pai_formats.backups.model import DATA_PARTS, Contents, Header, archive_name
from pai_formats.backups.reading import Archive, looks_like_archive
from pai_formats.backups.writing import NewArchive
from pai_formats.problems import PaiError, Problem
from pai_management.bundle import obtain_bundle
from pai_management.cluster import etcd
from pai_management.cluster.shell import assignments
from pai_management.config import Configuration, Machine
from pai_management.local_files import writing_to
from pai_management.machine_paths import BIN
from pai_management.progress import Progress
from pai_management.release import own_release
from pai_management.remote import Fleet
from pai_management.remote.kubeconfig import require_kubernetes
from pai_management.remote.masters import answering_master
from pai_management.services.backups import Role, collecting_script, left_out, pack_configuration


@dataclass(frozen=True)
class Backup:
    path: Path
    size: int
    is_encrypted: bool
    header: Header
    contents: Contents


def take_backup(
    config: Configuration,
    fleet: Fleet,
    destination: Path,
    progress: Progress,
    *,
    recipients: Sequence[str] = (),
    bundle_file: Path | None = None,
) -> Backup:
    """`destination` is a file, or a folder that exists. The archive appears whole or not at all."""
    header = Header(
        created_at=datetime.now(UTC).replace(microsecond=0),
        cluster_id=config.services.cluster_id,
        paictl_version=own_release(),
        left_out=left_out(config),
    )
    path = archive_path(destination, header.cluster_id, header.created_at, recipients)
    master = _master_with_kubernetes(config, fleet)
    if fleet[master.login].run(f"test -x {BIN}/etcdctl", check=False).exit_code:
        bundle = obtain_bundle(config, master.hardware.architecture, progress, file=bundle_file)
        etcd.ensure_tools(fleet[master.login], bundle, progress)

    def collect(machine: Machine, role: Role) -> Iterator[bytes]:
        script = collecting_script(config, role)
        return fleet[machine.login].stream(script, doing=f"backing up its {role}")

    sources = (
        [pack_configuration(config.folder)],
        collect(master, "control-plane"),
        collect(config.platform_master, "data"),
    )
    archive = NewArchive(header, sources, recipients)
    with _staged(path, header.cluster_id) as (partial, file):
        with progress.step("Take the backup"), progress.transfer(path.name, None) as advance:
            digest = _write(archive, file, advance)
        with progress.step("Read it back"):
            _check(partial, digest, is_encrypted=bool(recipients))
    return Backup(path, path.stat().st_size, bool(recipients), header, archive.contents)


def verify_backup(archive: Archive) -> Backup:
    archive.verify()
    size = archive.path.stat().st_size
    return Backup(archive.path, size, archive.is_encrypted, archive.header, archive.contents)


def archive_path(
    destination: Path, cluster_id: str, created_at: datetime, recipients: Sequence[str]
) -> Path:
    """Refuses to put a backup in the place of anything but an earlier one."""
    if destination.is_dir():
        return destination / archive_name(cluster_id, created_at, is_encrypted=bool(recipients))
    if not destination.parent.is_dir():
        fix = "Make it, or choose another."
        raise PaiError(Problem("There is no such folder.", fix, str(destination.parent)))
    if destination.exists() and not looks_like_archive(destination):
        cause = "This is there already, and is not a backup."
        raise PaiError(Problem(cause, "Choose another name.", str(destination)))
    return destination


def foresee_parts(config: Configuration, fleet: Fleet) -> dict[str, Machine]:
    """The parts that the machines would give, and which gives each."""
    master, holder = _master_with_kubernetes(config, fleet), config.platform_master
    script = assignments(data_path=config.services.data_path) + "\n".join(
        f'[ ! -d "$data_path/{part}" ] || echo {part}' for part in DATA_PARTS
    )
    found = fleet[holder.login].run(script, doing="looking for the services' data").stdout.split()
    return dict.fromkeys(("etcd", "kubernetes", "machine"), master) | dict.fromkeys(found, holder)


def _master_with_kubernetes(config: Configuration, fleet: Fleet) -> Machine:
    master = answering_master(config, fleet)
    require_kubernetes(fleet[master.login], config)
    return master


@contextmanager
def _staged(path: Path, cluster_id: str) -> Iterator[tuple[Path, BinaryIO]]:
    """A private file that takes the path's place if all goes well."""
    prefix = f".{cluster_id}-backup."
    for leftover in path.parent.glob(f"{prefix}*.partial"):
        # A run that is still at work holds its lock.
        with suppress(OSError), leftover.open("rb") as abandoned:
            fcntl.flock(abandoned, fcntl.LOCK_SH | fcntl.LOCK_NB)
            leftover.unlink()
    descriptor, name = tempfile.mkstemp(".partial", prefix, path.parent)
    try:
        with writing_to(path), os.fdopen(descriptor, "wb") as file:
            with suppress(OSError):  # Some network file systems have no locks.
                fcntl.flock(file, fcntl.LOCK_EX)
            yield Path(name), file
            Path(name).replace(path)
    finally:
        Path(name).unlink(missing_ok=True)


def _write(chunks: Iterable[bytes], file: BinaryIO, advance: Callable[[int], None]) -> bytes:
    digest = hashlib.sha256()
    for chunk in chunks:
        file.write(chunk)
        digest.update(chunk)
        advance(len(chunk))
    file.flush()
    os.fsync(file.fileno())
    return digest.digest()


def _check(path: Path, digest: bytes, *, is_encrypted: bool) -> None:
    """Without the secret key, an encrypted one can only be compared with what was written."""
    if not is_encrypted:
        Archive(path).verify()
        return
    with path.open("rb") as file:
        if hashlib.file_digest(file, "sha256").digest() != digest:
            cause = "The archive reads back differently from how it was written."
            raise PaiError(Problem(cause, "Check this computer's disk.", str(path.parent)))
