"""The programs that every task finds under /pai/runtime, whatever its image holds."""

import posixpath
import re

from pai_formats.problems import PaiError, Problem
from pai_management.bundle.debian_index import DebianIndex
from pai_management.bundle.lock_file import Package
from pai_management.bundle.model import Blob, HostFile
from pai_management.bundle.programs import host_programs
from pai_management.bundle.store import gzipped
from pai_management.bundle.unpack import entries_of
from pai_management.bundle.workshop import RENEW_HINT, Workshop
from pai_management.machine_paths import JOB_RUNTIME

# What scp and rsync need at their far end. Neither is static, so they bring their own libraries.
_TOOLS = {"rsync": "rsync", "sftp-server": "openssh-sftp-server"}
_LIBRARIES = {
    "ld.so": "libc6",
    "libc.so.6": "libc6",
    "libacl.so.1": "libacl1",
    "libcrypto.so.3": "libssl3t64",
    "liblz4.so.1": "liblz4-1",
    "libpopt.so.0": "libpopt0",
    "libxxhash.so.0": "libxxhash0",
    "libz.so.1": "zlib1g",
    "libzstd.so.1": "libzstd1",
}
_LAUNCHER = b"""#!/pai/runtime/busybox sh
unset LD_PRELOAD
exec /pai/runtime/ld.so --library-path /pai/runtime "$0.bin" "$@"
"""


def job_runtime(workshop: Workshop, debian: DebianIndex) -> list[HostFile]:
    wanted = _TOOLS | _LIBRARIES
    packages = [debian.pin(name) for name in dict.fromkeys(wanted.values())]
    inputs = ("job tools", [package.sha256 for package in packages], wanted, _LAUNCHER.decode())
    blobs = workshop.make("Fetch rsync and sftp", inputs, lambda: _extract(workshop, packages))
    return [
        *host_programs(workshop, debian.pin("busybox-static"), ("busybox",), JOB_RUNTIME),
        *(HostFile(f"{JOB_RUNTIME}/{name}", 0o755, blobs[name]) for name in _LIBRARIES),
        *(HostFile(f"{JOB_RUNTIME}/{name}.bin", 0o755, blobs[name]) for name in _TOOLS),
        *(HostFile(f"{JOB_RUNTIME}/{name}", 0o755, blobs["launcher"]) for name in _TOOLS),
    ]


def _extract(workshop: Workshop, packages: list[Package]) -> dict[str, Blob]:
    wanted = _TOOLS | _LIBRARIES
    blobs = {"launcher": workshop.store.add(_LAUNCHER)}
    archives = workshop.fetch("Debian packages for rsync and sftp", packages)
    with workshop.unpacking:
        for package, archive in zip(packages, archives, strict=True):
            for entry in entries_of(package.path, archive.path):
                name = _linker_name(entry.path)
                if entry.content and name in wanted and re.match("usr/(bin|lib)/", entry.path):
                    blobs[name] = workshop.store.add_stream(entry.content)
    if missing := [name for name in wanted if name not in blobs]:
        raise PaiError(Problem(f"{wanted[missing[0]]} holds no {missing[0]}.", RENEW_HINT))
    for blob in blobs.values():
        gzipped(blob)
    return blobs


def _linker_name(path: str) -> str:
    """`libz.so.1` for `libz.so.1.3.1`, and one name for every architecture's loader."""
    name = posixpath.basename(path)
    return "ld.so" if name.startswith("ld-linux") else re.sub(r"(\.so\.\d+)[.\d]*$", r"\1", name)
