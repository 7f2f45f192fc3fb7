"""Which named storages a v2 file mounts, and where."""

import posixpath
from pathlib import PurePosixPath

from pai_formats.documents import KeyPath
from pai_formats.jobs import v2_schema
from pai_formats.jobs.findings import Findings
from pai_formats.jobs.model import Mount

TAKEN_FOLDERS = ("/pai", "/home", "/datasets", "/local-datasets", "/dev", "/proc", "/sys", "/etc")


def mounts_of(file: v2_schema.File, findings: Findings) -> tuple[Mount, ...]:
    mounts: list[Mount] = []
    for index, storage in enumerate(file.extras.storages):
        name = storage.name
        path: KeyPath = ["extras", "storages", index]
        storage.warn_of_unknown_keys(path, findings)
        folder = posixpath.normpath(storage.mountPath.strip() or f"/mnt/{name}")
        mount = Mount(storage=name, folder=f"/{folder.lstrip('/')}")
        if not (folder.startswith("/") and folder.isprintable() and ":" not in folder):
            cause = f"The storage `{name}` cannot be mounted at {folder!r}."
            findings.refuse(path, cause, "Give an absolute path without `:`, like /mnt/data.")
        elif taken := overlap(mount.folder, *TAKEN_FOLDERS, *(other.folder for other in mounts)):
            cause = f"The storage `{name}` cannot be at {folder}, as {taken} is in use."
            findings.refuse(path, cause, "Choose another `mountPath`.")
        mounts.append(mount)
    return tuple(mounts)


def overlap(folder: str, *others: str) -> str | None:
    path = PurePosixPath(folder)
    nested = (o for o in others if path.is_relative_to(o) or PurePosixPath(o).is_relative_to(path))
    return next(nested, None)
