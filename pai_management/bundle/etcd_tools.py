"""etcd's own commands, with which the masters' members are mended, backed up and restored."""

import posixpath

from pai_formats.problems import PaiError
from pai_management.bundle.debian_index import DebianIndex
from pai_management.bundle.model import Blob, HostFile, Image
from pai_management.bundle.programs import host_programs
from pai_management.bundle.store import gzipped
from pai_management.bundle.unpack import entries_of
from pai_management.bundle.workshop import Workshop
from pai_management.machine_paths import BIN

_TOOLS = ("etcdctl", "etcdutl")


def etcd_tools(workshop: Workshop, debian: DebianIndex, etcd: Image) -> list[HostFile]:
    """Those of the server's own version, where its image has them."""
    if workshop.settings.source == "upstream" and (tools := _from_image(workshop, etcd)):
        return tools
    try:
        # Debian has no etcdutl. Its etcdctl is of 3.5, which still does that work too.
        return host_programs(workshop, debian.pin("etcd-client"), ("etcdctl",), BIN)
    except PaiError:
        if workshop.bundle_file:
            return []  # A file from before these were bundled still installs one master.
        raise


def _from_image(workshop: Workshop, etcd: Image) -> list[HostFile]:
    def extract() -> dict[str, Blob]:
        with workshop.unpacking:
            blobs = {
                name: workshop.store.add_stream(entry.content)
                for layer in filter(_is_gzipped, etcd.layers)
                for entry in entries_of("layer.tar.gz", layer.path)
                if entry.content and (name := posixpath.basename(entry.path)) in _TOOLS
            }
        for blob in blobs.values():
            gzipped(blob)
        return blobs

    blobs = workshop.make("Take etcdctl from its image", (_TOOLS, etcd.manifest.digest), extract)
    return [HostFile(f"{BIN}/{name}", 0o755, blobs[name]) for name in sorted(blobs)]


def _is_gzipped(layer: Blob) -> bool:
    with layer.path.open("rb") as file:
        return file.read(2) == b"\x1f\x8b"
