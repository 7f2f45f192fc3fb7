"""Files of npm packages as a layer: each is /usr/share/javascript/NAME@VERSION/PATH."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

from pai_formats.problems import PaiError, Problem
from pai_management.bundle.lock_file import Package
from pai_management.bundle.oci import Layer, make_layer
from pai_management.bundle.recipes import NpmPackage
from pai_management.bundle.unpack import Entry, entries_of
from pai_management.bundle.workshop import Workshop

LIBRARIES = "usr/share/javascript"

_LICENCE = re.compile(r"(?i)(licen[cs]e|copying|notice)[^/]*")


def libraries_layer(workshop: Workshop, image: str, wanted: Mapping[str, NpmPackage]) -> Layer:
    part = f"{image} npm packages"
    pinned = [_package(name, source) for name, source in wanted.items()]
    packages = workshop.pin(part, [(p.path, p.sha256) for p in pinned], lambda: pinned)

    def entries() -> Iterator[Entry]:
        blobs = workshop.fetch(part, packages)
        for (name, source), package, blob in zip(wanted.items(), packages, blobs, strict=True):
            yield from _chosen(name, source, entries_of(package.path, blob.path))

    inputs = ("npm", [(name, s.version, s.sha256, s.files) for name, s in wanted.items()])
    return make_layer(workshop, f"Pack the browser libraries for {image}", inputs, entries)


def _package(name: str, source: NpmPackage) -> Package:
    path = f"{name}/-/{name}-{source.version}.tgz"
    return Package(name=name, version=source.version, origin="npm", path=path, sha256=source.sha256)


def _chosen(name: str, source: NpmPackage, entries: Iterator[Entry]) -> Iterator[Entry]:
    missing = set(source.files)
    for entry in entries:
        path = entry.path.partition("/")[2]
        if entry.kind == "file" and (path in missing or _LICENCE.fullmatch(path)):
            missing.discard(path)
            yield replace(entry, path=f"{LIBRARIES}/{name}@{source.version}/{path}", mode=0o644)
    if missing:
        cause = f"The npm package {name} {source.version} has no {', '.join(sorted(missing))}."
        raise PaiError(Problem(cause, "Name files by their path in the package."))
