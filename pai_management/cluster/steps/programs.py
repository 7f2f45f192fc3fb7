"""Kubernetes', containerd's and CNI's programs, from the bundle."""

from collections.abc import Iterator

from pai_management.cluster.changes import Change, SendFiles
from pai_management.cluster.target import Host
from pai_management.machine_paths import BIN


def install_programs(host: Host) -> Iterator[Change]:
    for_masters = host.bundle.master_files if host.machine.is_control_plane else ()
    if missing := host.facts.inventory.missing_files([*host.bundle.files, *for_masters]):
        yield SendFiles(missing)


def program_digest(host: Host, name: str) -> str:
    return next(f.blob.digest for f in host.bundle.files if f.destination == f"{BIN}/{name}")
