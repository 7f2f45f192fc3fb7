"""One folder of an image, as a folder in the cache."""

import shutil
from pathlib import Path

from pai_management.bundle import Image
from pai_management.bundle.build import open_cache
from pai_management.bundle.unpack import Entry, entries_of
from pai_management.local_files import cache_folder
from pai_management.progress import Progress


def unpack_folder(name: str, image: Image, inner: str, progress: Progress) -> Path:
    """The folder appears whole or not at all, and is never changed afterwards."""
    store = open_cache()
    folder = cache_folder().absolute() / "tools" / f"{name}-{image.config.sha256[:16]}"
    with store.exclusive(folder.name):
        if not folder.exists():
            with progress.step(f"Unpack {name}"), store.scratch() as scratch:
                for layer in image.layers:
                    for entry in entries_of("layer.zst", layer.path):
                        if entry.path.startswith(f"{inner}/"):
                            _write(entry, scratch / entry.path)
                folder.parent.mkdir(exist_ok=True)
                (scratch / inner).rename(folder)
    return folder


def _write(entry: Entry, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if entry.kind == "symlink":
        path.symlink_to(entry.target)
    elif entry.content:
        with path.open("wb") as file:
            shutil.copyfileobj(entry.content, file)
        path.chmod(entry.mode)
