"""Debian's programs with their own loader and libraries, so that they run on any machine."""

import posixpath
import re
from collections.abc import Mapping, Sequence

from pai_formats.problems import PaiError, Problem
from pai_management.bundle.lock_file import Package
from pai_management.bundle.model import Blob
from pai_management.bundle.store import gzipped
from pai_management.bundle.unpack import entries_of
from pai_management.bundle.workshop import RENEW_HINT, Workshop


def extract(
    workshop: Workshop, title: str, packages: Sequence[Package], wanted: Mapping[str, str]
) -> dict[str, Blob]:
    """`wanted` gives the package of each file, by the name that the loader knows it by."""
    blobs = {}
    archives = workshop.fetch(f"Debian packages for {title}", packages)
    with workshop.unpacking:
        for package, archive in zip(packages, archives, strict=True):
            for entry in entries_of(package.path, archive.path):
                name = _linker_name(entry.path)
                if entry.content and name in wanted and re.match("usr/(s?bin|lib)/", entry.path):
                    blobs[name] = workshop.store.add_stream(entry.content)
    if missing := [name for name in wanted if name not in blobs]:
        raise PaiError(Problem(f"{wanted[missing[0]]} holds no {missing[0]}.", RENEW_HINT))
    for blob in blobs.values():
        gzipped(blob)
    return blobs


def _linker_name(path: str) -> str:
    """`libz.so.1` for `libz.so.1.3.1`, and one name for every architecture's loader."""
    name = posixpath.basename(path)
    return "ld.so" if name.startswith("ld-linux") else re.sub(r"(\.so\.\d+)[.\d]*$", r"\1", name)
