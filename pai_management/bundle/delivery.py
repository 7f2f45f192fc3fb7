"""Sends a machine the files and images that it lacks. The machine checks every digest itself."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from shlex import quote

from pai_formats.problems import PaiError, Problem
from pai_management.bundle.inventory import (
    INVENTORY_SCRIPT,
    PINNED_LABEL,
    Inventory,
    parse_inventory,
)
from pai_management.bundle.model import HostFile, Image
from pai_management.bundle.oci import MANIFEST_TYPE, compact_json, descriptor
from pai_management.bundle.offers import Offer
from pai_management.bundle.parcels import DAMAGED, Parcel, blob_parcel, file_parcel
from pai_management.bundle.relay import DIRECT, Relay
from pai_management.bundle.store import gzipped_path, sha256_of
from pai_management.machine_paths import BLOBS, BUSYBOX, CTR
from pai_management.progress import Progress
from pai_management.remote import Connection

_CHUNK_BYTES = 1 << 18
_SLOWEST_BYTES_PER_SECOND = 50_000


def send_files(
    connection: Connection, files: Iterable[HostFile], progress: Progress, relay: Relay = DIRECT
) -> None:
    """Each is renamed into place, so a running program is never overwritten."""
    # With busybox, a machine can pass on all that follows.
    ordered = sorted(files, key=lambda file: file.destination != BUSYBOX)
    if parcels := [file_parcel(file) for file in ordered]:
        _send(connection, "programs", parcels, _read_inventory(connection), progress, relay)


def send_images(
    connection: Connection,
    images: Iterable[Image],
    inventory: Inventory,
    progress: Progress,
    relay: Relay = DIRECT,
) -> None:
    """Imports and pins those that are missing. paictl's containerd must be running."""
    images = inventory.missing_images(images)
    if not images:
        return
    send_layers(connection, images, inventory, progress, relay)
    if _import(connection, images):
        return
    send_layers(connection, images, _read_inventory(connection), progress)
    if not _import(connection, images):
        cause = f"Files under {BLOBS} are damaged as soon as they are written."
        raise PaiError(Problem(cause, "Check this machine's disk and memory.", connection.name))


def send_layers(
    connection: Connection,
    images: Iterable[Image],
    inventory: Inventory,
    progress: Progress,
    relay: Relay = DIRECT,
) -> None:
    parcels = {blob: blob_parcel(blob, image.reference) for image in images for blob in image.blobs}
    missing = [p for p in parcels.values() if inventory.blob_sizes.get(p.path) != p.blob.size]
    _send(connection, "images", missing, inventory, progress, relay)


def ensure_files(connection: Connection, files: Iterable[HostFile], progress: Progress) -> None:
    send_files(connection, _read_inventory(connection).missing_files(files), progress)


def ensure_images(
    connection: Connection, images: Iterable[Image], progress: Progress, relay: Relay = DIRECT
) -> None:
    send_images(connection, images, _read_inventory(connection), progress, relay)


def _read_inventory(connection: Connection) -> Inventory:
    return parse_inventory(connection.run(INVENTORY_SCRIPT, doing="listing its images").stdout)


def _send(
    connection: Connection,
    what: str,
    parcels: Sequence[Parcel],
    inventory: Inventory,
    progress: Progress,
    relay: Relay,
) -> None:
    total = sum(parcel.source.stat().st_size for parcel in parcels)
    with progress.transfer(f"{connection.name}: {what}", total) as advance:
        for parcel in parcels:
            already_there = inventory.blob_sizes.get(parcel.partial, 0)
            relay.deliver(
                connection,
                piece=(parcel.path, parcel.blob.digest),
                fetch=partial(_fetch, connection, parcel, advance),
                upload=partial(_upload, connection, parcel, already_there, advance),
            )


def _fetch(
    connection: Connection, parcel: Parcel, advance: Callable[[int], None], offer: Offer
) -> bool:
    script = parcel.fetch_script(offer.fetch_command(parcel.path, parcel.blob.size))
    if is_intact := _receive(connection, parcel, script):
        advance(parcel.source.stat().st_size)
    return is_intact


def _upload(
    connection: Connection, parcel: Parcel, already_there: int, advance: Callable[[int], None]
) -> None:
    def chunks(offset: int) -> Iterator[bytes]:
        advance(offset)
        with parcel.source.open("rb") as file:
            file.seek(offset)
            while chunk := file.read(_CHUNK_BYTES):
                yield chunk
                advance(len(chunk))

    size = parcel.source.stat().st_size
    for offset in (min(already_there, size), 0):
        if _receive(connection, parcel, parcel.upload_script(offset), chunks(offset)):
            return
        advance(-size)
    raise _arrived_damaged(connection, parcel)


def _receive(
    connection: Connection, parcel: Parcel, script: str, content: Iterable[bytes] = ()
) -> bool:
    """Whether it arrived intact."""
    timeout = 120 + parcel.blob.size // _SLOWEST_BYTES_PER_SECOND
    doing = f"receiving {parcel.label}"
    return DAMAGED not in connection.run(script, stdin=content, timeout=timeout, doing=doing).stdout


def _arrived_damaged(connection: Connection, parcel: Parcel) -> PaiError:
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
      echo {DAMAGED}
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
    return DAMAGED not in result.stdout


def _media_type(image: Image) -> str:
    return str(json.loads(image.manifest.path.read_bytes()).get("mediaType", MANIFEST_TYPE))
