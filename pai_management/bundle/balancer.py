"""HAProxy, which leads each machine to whichever masters answer."""

from functools import partial

from pai_management.bundle.debian_index import DebianIndex
from pai_management.bundle.model import HostFile
from pai_management.bundle.self_contained import extract
from pai_management.bundle.workshop import Workshop
from pai_management.machine_paths import BALANCER

# It needs a newer glibc than the oldest machines have, and libraries that few servers carry.
_FILES = {
    "haproxy": "haproxy",
    "ld.so": "libc6",
    "libc.so.6": "libc6",
    "libm.so.6": "libc6",
    "libcrypt.so.1": "libcrypt1",
    "libcrypto.so.3": "libssl3t64",
    "libgcc_s.so.1": "libgcc-s1",
    "libjemalloc.so.2": "libjemalloc2",
    "liblua5.4.so.0": "liblua5.4-0",
    "libopentracing-c-wrapper.so.0": "libopentracing-c-wrapper0t64",
    "libopentracing.so.1": "libopentracing1",
    "libpcre2-8.so.0": "libpcre2-8-0",
    "libssl.so.3": "libssl3t64",
    "libstdc++.so.6": "libstdc++6",
    "libz.so.1": "zlib1g",
    "libzstd.so.1": "libzstd1",
}


def balancer_files(workshop: Workshop, debian: DebianIndex) -> list[HostFile]:
    packages = [debian.pin(name) for name in dict.fromkeys(_FILES.values())]
    inputs = ("balancer", [package.sha256 for package in packages], _FILES)
    unpack = partial(extract, workshop, "HAProxy", packages, _FILES)
    blobs = workshop.make("Fetch HAProxy", inputs, unpack)
    return [HostFile(f"{BALANCER}/{name}", 0o755, blobs[name]) for name in _FILES]
