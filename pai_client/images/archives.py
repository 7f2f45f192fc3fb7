"""Reads what `docker save` and `podman save` write, in one pass and compressed or not."""

import hashlib
import json
import lzma
import posixpath
import tarfile
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from pai_formats.problems import PaiError, Problem

MANIFEST_TYPE = "application/vnd.oci.image.manifest.v1+json"

_CONFIG_TYPE = "application/vnd.oci.image.config.v1+json"
_LAYER_TYPE = "application/vnd.oci.image.layer.v1.tar"
_COMPRESSIONS = {b"\x1f\x8b": "+gzip", b"\x28\xb5": "+zstd"}
_MAX_JSON_BYTES = 8_000_000
_MAX_FILES = 10_000


@dataclass(frozen=True)
class Blob:
    digest: str
    size: int
    path: Path


@dataclass(frozen=True)
class SavedImage:
    names: tuple[str, ...]
    architecture: str
    manifest: Blob
    config: Blob
    layers: tuple[Blob, ...]


def read_archive(
    stream: IO[bytes], source: str, folder: Path, advance: Callable[[int], None]
) -> list[SavedImage]:
    """The images' files are put into `folder`, under names of our own."""
    try:
        files = _unpack(stream, folder, advance)
        images = [_image(entry, files, folder) for entry in _json(files["manifest.json"])]
    except (tarfile.TarError, EOFError, zlib.error, lzma.LZMAError):
        cause = "This is not a tar archive, or it is cut short."
    except OSError as error:
        fix = f"Check that {folder.parent} has room for the image."
        raise PaiError(Problem(f"It cannot be unpacked: {error}.", fix, source)) from None
    except (LookupError, TypeError, ValueError, AttributeError, RecursionError):
        cause = "This archive holds no saved image, or a damaged one."
    else:
        if images:
            return images
        cause = "This archive holds no image."
    fix = "Make it with `docker save -o FILE IMAGE` (not `export`), or podman's. gzip is fine."
    raise PaiError(Problem(cause, fix, source))


def _unpack(stream: IO[bytes], folder: Path, advance: Callable[[int], None]) -> dict[str, Blob]:
    files: dict[str, Blob] = {}
    links: dict[str, str] = {}
    with tarfile.open(fileobj=stream, mode="r|*", bufsize=1 << 20) as archive:
        for number, member in enumerate(archive):
            if number > _MAX_FILES:
                raise ValueError("a file system, and not an image")
            name = posixpath.normpath(member.name)
            # An image may have the same layer twice.
            if member.issym():
                links[name] = posixpath.normpath(f"{name}/../{member.linkname}")
            elif member.isfile() and (content := archive.extractfile(member)):
                files[name] = _copy(content, folder / str(number), advance)
    return files | {name: files[target] for name, target in links.items() if target in files}


def _copy(content: IO[bytes], path: Path, advance: Callable[[int], None]) -> Blob:
    digest = hashlib.sha256()
    with path.open("wb") as file:
        while chunk := content.read(1 << 20):
            digest.update(chunk)
            advance(file.write(chunk))
    return Blob(f"sha256:{digest.hexdigest()}", path.stat().st_size, path)


def _image(entry: Mapping[str, Any], files: Mapping[str, Blob], folder: Path) -> SavedImage:
    config = files[posixpath.normpath(entry["Config"])]
    layers = tuple(files[posixpath.normpath(name)] for name in entry["Layers"])
    settings = _json(config)
    described = []
    for layer, diff_id in zip(layers, settings["rootfs"]["diff_ids"], strict=True):
        with layer.path.open("rb") as file:
            compression = "" if layer.digest == diff_id else _COMPRESSIONS[file.read(2)]
        described.append(_descriptor(_LAYER_TYPE + compression, layer))
    manifest = {
        "schemaVersion": 2,
        "mediaType": MANIFEST_TYPE,
        "config": _descriptor(_CONFIG_TYPE, config),
        "layers": described,
    }
    content = json.dumps(manifest).encode()
    digest = hashlib.sha256(content).hexdigest()
    (folder / digest).write_bytes(content)
    return SavedImage(
        tuple(map(str, entry.get("RepoTags") or ())),
        settings["architecture"],
        Blob(f"sha256:{digest}", len(content), folder / digest),
        config,
        layers,
    )


def _descriptor(media_type: str, blob: Blob) -> dict[str, object]:
    return {"mediaType": media_type, "digest": blob.digest, "size": blob.size}


def _json(blob: Blob) -> Any:
    if blob.size > _MAX_JSON_BYTES:
        raise ValueError("too large")
    return json.loads(blob.path.read_bytes())
