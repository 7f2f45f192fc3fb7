"""Writes images as `docker save` does, for `paictl image load` where there is no internet."""

import io
import json
import tarfile
from collections.abc import Mapping
from pathlib import Path

from pai_formats.images import ImageName
from pai_management.bundle import Image


def write_archive(path: Path, images: Mapping[ImageName, Image]) -> None:
    """It appears whole or not at all."""
    listing = [
        {
            "RepoTags": [str(name)],
            "Config": image.config.sha256,
            "Layers": [layer.sha256 for layer in image.layers],
        }
        for name, image in images.items()
    ]
    content = json.dumps(listing).encode()
    header = tarfile.TarInfo("manifest.json")
    header.size = len(content)
    blobs = {b.sha256: b for image in images.values() for b in (image.config, *image.layers)}
    staged = path.with_name(f".{path.name}.partial")
    try:
        with tarfile.open(staged, "w", dereference=True) as archive:
            archive.addfile(header, io.BytesIO(content))
            for name, blob in blobs.items():
                archive.add(blob.path, name)
        staged.replace(path)
    finally:
        staged.unlink(missing_ok=True)
