"""Sends a machine the files and images that it lacks. The machine checks every digest itself."""

import json
import posixpath
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from shlex import quote

from pai_formats.problems import PaiError, Problem
from pai_management.bundle.inventory import (
    FINGERPRINT,
    INVENTORY_SCRIPT,
    PINNED_LABEL,
    RECEIPT_SUFFIX,
    Inventory,
    parse_inventory,
)
from pai_management.bundle.model import Blob, HostFile, Image
from pai_management.bundle.oci import MANIFEST_TYPE, compact_json, descriptor
from pai_management.bundle.store import gzipped, gzipped_path, sha256_of
from pai_management.machine_paths import BLOBS, CTR
from pai_management.progress import Progress
from pai_management.remote import Connection

_CHUNK_BYTES = 1 << 18
_SLOWEST_BYTES_PER_SECOND = 50_000
_DAMAGED = "damaged"


@dataclass(frozen=True)
class _Parcel:
    label: str
    blob: Blob
    source: Path
    """What travels: the blob, or its compressed copy."""
    unpack: str
    """Shell that checks "$partial" and puts it in its place, or else fails or calls `damaged`."""

    @property
    def partial(self) -> str:
        return f"{BLOBS}/partial/{self.source.name}"


def send_files(connection: Connection, files: Iterable[HostFile], progress: Progress) -> None:
    """Each is renamed into place, so a running program is never overwritten."""
    if parcels := [_file_parcel(file) for file in files]:
        _send(connection, "programs", parcels, _read_inventory(connection), progress)


def send_images(
    connection: Connection, images: Iterable[Image], inventory: Inventory, progress: Progress
) -> None:
    """Imports and pins those that are missing. paictl's containerd must be running."""
    images = inventory.missing_images(images)
    if not images:
        return
    _send(connection, "images", _missing_blobs(images, inventory), inventory, progress)
    if _import(connection, images):
        return
    inventory = _read_inventory(connection)
    _send(connection, "images", _missing_blobs(images, inventory), inventory, progress)
    if not _import(connection, images):
        cause = f"Files under {BLOBS} are damaged as soon as they are written."
        raise PaiError(Problem(cause, "Check this machine's disk and memory.", connection.name))


def ensure_files(connection: Connection, files: Iterable[HostFile], progress: Progress) -> None:
    send_files(connection, _read_inventory(connection).missing_files(files), progress)


def ensure_images(connection: Connection, images: Iterable[Image], progress: Progress) -> None:
    send_images(connection, images, _read_inventory(connection), progress)


def _read_inventory(connection: Connection) -> Inventory:
    return parse_inventory(connection.run(INVENTORY_SCRIPT, doing="listing its images").stdout)


def _file_parcel(file: HostFile) -> _Parcel:
    folder, name = posixpath.split(file.destination)
    unpack = f"""
mkdir -p {quote(folder)}
cd {quote(folder)}
name={quote(name)}
trap 'rm -f ".$name.$$"' EXIT
if ! gzip -dc <"$partial" >".$name.$$"; then
  gzip -t <"$partial" || damaged
  exit 1  # The archive is sound, so the disk is full, and gzip has said so.
fi
[ "$(sha256sum <".$name.$$")" = "{file.blob.sha256}  -" ] || damaged
chmod {file.mode:o} ".$name.$$"
mv -f ".$name.$$" "$name"
rm -f "$partial"  # Before the receipt, since no later run looks at a file that has one.
echo "{file.blob.digest} $({FINGERPRINT} "$name")" >".$name{RECEIPT_SUFFIX}"
"""
    return _Parcel(name, file.blob, gzipped(file.blob), unpack)


def _missing_blobs(images: Sequence[Image], inventory: Inventory) -> list[_Parcel]:
    parcels = {}
    for image in images:
        for blob in image.blobs:
            path = f"{BLOBS}/sha256/{blob.sha256}"
            if inventory.blob_sizes.get(path) == blob.size:
                continue
            # Another sender of the same blob may have finished first, and moved the file away.
            unpack = f"""
if [ "$(stat -c %s {path} 2>/dev/null)" != {blob.size} ]; then
  [ "$(sha256sum <"$partial")" = "{blob.sha256}  -" ] || damaged
  mv -f "$partial" {path}
fi
"""
            parcels[blob] = _Parcel(image.reference, blob, blob.path, unpack)
    return list(parcels.values())


def _send(
    connection: Connection,
    what: str,
    parcels: Sequence[_Parcel],
    inventory: Inventory,
    progress: Progress,
) -> None:
    total = sum(parcel.source.stat().st_size for parcel in parcels)
    with progress.transfer(f"{connection.name}: {what}", total) as advance:
        for parcel in parcels:
            size = parcel.source.stat().st_size
            already_there = min(inventory.blob_sizes.get(parcel.partial, 0), size)
            advance(already_there)
            if _send_from(connection, parcel, already_there, advance):
                continue
            advance(-size)
            if not _send_from(connection, parcel, 0, advance):
                raise _arrived_damaged(connection, parcel)


def _send_from(
    connection: Connection, parcel: _Parcel, offset: int, advance: Callable[[int], None]
) -> bool:
    """Whether it arrived intact. Bytes go to fixed offsets, so two senders do not mix them up."""
    script = f"""
partial={parcel.partial}
damaged() {{ rm -f "$partial"; echo {_DAMAGED}; exit 0; }}
mkdir -p {BLOBS}/partial {BLOBS}/sha256
dd of="$partial" bs=1M seek={offset} oflag=seek_bytes conv=notrunc status=none
exec 9<{BLOBS}
flock 9
{parcel.unpack}
rm -f "$partial"
"""

    def chunks() -> Iterator[bytes]:
        with parcel.source.open("rb") as file:
            file.seek(offset)
            while chunk := file.read(_CHUNK_BYTES):
                yield chunk
                advance(len(chunk))

    timeout = 120 + parcel.blob.size // _SLOWEST_BYTES_PER_SECOND
    doing = f"receiving {parcel.label}"
    return (
        _DAMAGED not in connection.run(script, stdin=chunks(), timeout=timeout, doing=doing).stdout
    )


def _arrived_damaged(connection: Connection, parcel: _Parcel) -> PaiError:
    blob = parcel.blob
    gzipped_path(blob).unlink(missing_ok=True)
    if sha256_of(blob.path) != blob.sha256:
        blob.path.unlink(missing_ok=True)
    return PaiError(
        Problem(
            f"{parcel.label} arrived with the wrong digest twice, so it was not installed.",
            "Run the command again: paictl has checked its cache and dropped what was damaged. "
            "If this returns, check the machine's disk and memory.",
            connection.name,
        )
    )


def _import(connection: Connection, images: Sequence[Image]) -> bool:
    """False if blobs that the machine had kept were damaged. Those are then gone."""
    manifests = [
        descriptor(_media_type(image), image.manifest)
        | {"annotations": {"io.containerd.image.name": name}}
        for image in images
        for name in image.names
    ]
    blobs = " ".join(sorted({blob.sha256 for image in images for blob in image.blobs}))
    names = " ".join(quote(name) for image in images for name in image.names)
    # The label comes last, so an image counts as present only when it is fully unpacked.
    script = f"""
layout=$(mktemp -d)
trap 'rm -rf "$layout"' EXIT
cd "$layout"
cat >index.json
echo '{{"imageLayoutVersion":"1.0.0"}}' >oci-layout
ln -s {BLOBS} blobs
if ! printf 'blobs/sha256/%s\\n' {blobs} | tar -cf - -b 128 oci-layout index.json -T - |
    {CTR} images import --local - >/dev/null; then
  status=1
  for blob in {blobs}; do
    if [ "$(sha256sum <"blobs/sha256/$blob")" != "$blob  -" ]; then
      rm -f "blobs/sha256/$blob"
      echo {_DAMAGED}
      status=0
    fi
  done
  exit $status
fi
for name in {names}; do
  {CTR} images label "$name" {PINNED_LABEL} >/dev/null
done
"""
    index = compact_json({"schemaVersion": 2, "manifests": manifests})
    result = connection.run(script, stdin=index, timeout=1800, doing="importing images")
    return _DAMAGED not in result.stdout


def _media_type(image: Image) -> str:
    return str(json.loads(image.manifest.path.read_bytes()).get("mediaType", MANIFEST_TYPE))
