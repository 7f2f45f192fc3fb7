"""The programs that every task finds under /pai/runtime, whatever its image holds."""

from pai_management.bundle.debian_index import DebianIndex
from pai_management.bundle.lock_file import Package
from pai_management.bundle.model import Blob, HostFile
from pai_management.bundle.programs import host_programs
from pai_management.bundle.self_contained import extract
from pai_management.bundle.store import gzipped
from pai_management.bundle.workshop import Workshop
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
    launcher = workshop.store.add(_LAUNCHER)
    gzipped(launcher)
    tools = extract(workshop, "rsync and sftp", packages, _TOOLS | _LIBRARIES)
    return {"launcher": launcher, **tools}
