"""Single programs taken out of packages, as files for the machines or as layers."""

import posixpath
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from pai_formats.problems import PaiError, Problem
from pai_management.bundle.lock_file import Package
from pai_management.bundle.model import Blob, HostFile
from pai_management.bundle.oci import Layer, make_layer
from pai_management.bundle.store import gzipped
from pai_management.bundle.unpack import Entry, entries_of
from pai_management.bundle.workshop import RENEW_HINT, Workshop

CONTAINERD_PROGRAMS = ("containerd", "containerd-shim-runc-v2", "ctr")
CNI_PLUGINS = ("bridge", "host-local", "loopback", "portmap")


def host_programs(
    workshop: Workshop, package: Package, names: Sequence[str], folder: str
) -> list[HostFile]:
    def extract() -> dict[str, Blob]:
        [archive] = workshop.fetch(str(package), [package])
        with workshop.unpacking:
            blobs = {
                entry.path: workshop.store.add_stream(entry.content)
                for entry in _programs(package, archive, names)
                if entry.content
            }
        for blob in blobs.values():
            gzipped(blob)
        return blobs

    inputs = ("programs", package.sha256, names)
    return _host_files(workshop.make(f"Fetch {package}", inputs, extract), folder)


def bare_program(workshop: Workshop, package: Package, folder: str) -> list[HostFile]:
    """For a download that is the program itself."""

    def fetch() -> dict[str, Blob]:
        return {package.name: workshop.fetch(str(package), [package])[0]}

    inputs = ("program", package.sha256, package.name)
    return _host_files(workshop.make(f"Fetch {package}", inputs, fetch), folder)


def program_layer(workshop: Workshop, package: Package, name: str) -> Layer:
    """Holds /usr/local/bin/NAME and nothing else."""
    path = f"usr/local/bin/{name}"

    def entries() -> Iterator[Entry]:
        [archive] = workshop.fetch(str(package), [package])
        return (replace(entry, path=path) for entry in _programs(package, archive, [name]))

    inputs = ("one program", package.sha256, path)
    return make_layer(workshop, f"Pack {name} {package.version}", inputs, entries)


def _programs(package: Package, archive: Blob, names: Sequence[str]) -> Iterator[Entry]:
    """The executable files of these names, whichever folder the package keeps them in."""
    wanted = set(names)
    for entry in entries_of(package.path, archive.path):
        name = posixpath.basename(entry.path)
        is_program = entry.kind == "file" and entry.mode & 0o100
        # Debian gives a program's init script the same name.
        if name in wanted and is_program and not entry.path.startswith("etc/"):
            yield replace(entry, path=name, mode=0o755)
            wanted.remove(name)
            if not wanted:
                return
    raise PaiError(Problem(f"{package} holds no {' or '.join(sorted(wanted))}.", RENEW_HINT))


def _host_files(blobs: Mapping[str, Blob], folder: str) -> list[HostFile]:
    return [HostFile(f"{folder}/{name}", 0o755, blobs[name]) for name in sorted(blobs)]
