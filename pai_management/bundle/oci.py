"""Layers and images in OCI form. The same entries always give the same bytes."""

import hashlib
import json
import posixpath
import tarfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import IO

import zstandard

from pai_management.bundle.model import Blob, Image
from pai_management.bundle.store import CHUNK_BYTES, Store
from pai_management.bundle.unpack import Entry
from pai_management.bundle.workshop import Workshop

MANIFEST_TYPE = "application/vnd.oci.image.manifest.v1+json"

# A reserved domain: should an image ever be missing, no registry can answer in its place.
BUNDLED_REPOSITORY = "paictl.invalid"
DEFAULT_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin"

_TAR_TYPES = {
    "file": tarfile.REGTYPE,
    "folder": tarfile.DIRTYPE,
    "symlink": tarfile.SYMTYPE,
    "hardlink": tarfile.LNKTYPE,
}
# 2020-01-01. Some programs take zero to mean that a file has no time.
_FILE_TIME = 1_577_836_800


@dataclass(frozen=True)
class Layer:
    diff_id: str
    """The digest of the tar archive before compression."""
    blob: Blob


def make_layer(
    workshop: Workshop, title: str, inputs: object, entries: Callable[[], Iterable[Entry]]
) -> Layer:
    """`inputs` stands for the content: while it is the same, `entries` is not called again."""

    def build() -> dict[str, Blob]:
        content = entries()
        with workshop.unpacking:
            layer = write_layer(workshop.store, content)
        return {layer.diff_id: layer.blob}

    [(diff_id, blob)] = workshop.make(title, inputs, build).items()
    return Layer(diff_id, blob)


def write_layer(store: Store, entries: Iterable[Entry]) -> Layer:
    """Compressed with zstd, which containerd reads by itself and several times faster than gzip."""
    digest = hashlib.sha256()

    def write(file: IO[bytes]) -> None:
        with zstandard.ZstdCompressor(level=3).stream_writer(file, closefd=False) as packer:
            for chunk in _tar_chunks(_with_parents(entries)):
                digest.update(chunk)
                packer.write(chunk)

    blob = store.add_written(write)
    return Layer(f"sha256:{digest.hexdigest()}", blob)


def assemble_image(
    workshop: Workshop,
    name: str,
    layers: Sequence[Layer],
    settings: Mapping[str, object],
    tag: str | None = None,
) -> Image:
    """`settings` are OCI's, such as Env and Cmd. Without a tag, the content gives one."""
    config = workshop.store.add(
        compact_json(
            {
                "architecture": workshop.architecture,
                "os": "linux",
                "config": {"Env": [f"PATH={DEFAULT_PATH}"], **settings},
                "rootfs": {"type": "layers", "diff_ids": [layer.diff_id for layer in layers]},
            }
        )
    )
    blobs = tuple(layer.blob for layer in layers)
    manifest = {
        "schemaVersion": 2,
        "mediaType": MANIFEST_TYPE,
        "config": descriptor("application/vnd.oci.image.config.v1+json", config),
        "layers": [descriptor("application/vnd.oci.image.layer.v1.tar+zstd", b) for b in blobs],
    }
    reference = f"{BUNDLED_REPOSITORY}/{name}:{tag or config.sha256[:16]}"
    return Image(reference, workshop.store.add(compact_json(manifest)), config, blobs)


def descriptor(media_type: str, blob: Blob) -> dict[str, object]:
    return {"mediaType": media_type, "digest": blob.digest, "size": blob.size}


def compact_json(value: object) -> bytes:
    return json.dumps(value, sort_keys=True, separators=(",", ":")).encode()


def _with_parents(entries: Iterable[Entry]) -> Iterator[Entry]:
    """Each folder once, before what it holds."""
    folders = {""}

    def announce(entry: Entry) -> Iterator[Entry]:
        if (parent := posixpath.dirname(entry.path)) not in folders:
            yield from announce(Entry(parent, "folder", 0o755))
        if entry.kind == "folder":
            if entry.path in folders:
                return
            folders.add(entry.path)
        yield entry

    for entry in entries:
        yield from announce(entry)


def _tar_chunks(entries: Iterable[Entry]) -> Iterator[bytes]:
    for entry in entries:
        header = tarfile.TarInfo(entry.path)
        header.type = _TAR_TYPES[entry.kind]
        header.mode = entry.mode & 0o1777  # No setuid or setgid programs.
        header.size, header.linkname, header.mtime = entry.size, entry.target, _FILE_TIME
        header.uid = header.gid = entry.owner
        yield header.tobuf(tarfile.PAX_FORMAT, "utf-8", "surrogateescape")
        while entry.content and (chunk := entry.content.read(CHUNK_BYTES)):
            yield chunk
        yield bytes(-entry.size % tarfile.BLOCKSIZE)
    yield bytes(2 * tarfile.BLOCKSIZE)
