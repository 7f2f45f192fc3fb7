"""Apache Hadoop as a layer: /opt/hadoop, laid out like Apache's release whichever the source."""

import hashlib
import posixpath
import re
from collections.abc import Iterator
from dataclasses import replace
from importlib.resources import files
from typing import IO

from pai_formats.problems import PaiError, Problem
from pai_management.bundle.lock_file import Package
from pai_management.bundle.model import Blob
from pai_management.bundle.oci import Layer, make_layer
from pai_management.bundle.unpack import Entry, entries_of, file_entry
from pai_management.bundle.workshop import Workshop

HADOOP_VERSION = "3.5.0"
HADOOP_HOME = "opt/hadoop"

_JAR_FOLDERS = {
    "hadoop-common": "common",
    "hadoop-hdfs": "hdfs",
    "hadoop-yarn": "yarn",
    "hadoop-mapreduce": "mapreduce",
    "hadoop-distcp": "tools/lib",
    "hadoop-streaming": "tools/lib",
}
# Most of the release's bulk is documentation, tests and the clouds' client libraries.
_WANTED_OF_RELEASE = re.compile(
    r"(LICENSE|NOTICE)[^/]*|lib/native/lib(hadoop|hdfs)\.so[\d.]*|share/hadoop/("
    r"(common|hdfs|mapreduce|yarn)(/lib)?/[^/]+(?<!-tests)\.jar|hdfs/webapps/.+"
    r"|tools/lib/hadoop-(distcp|streaming)-[^/]+\.jar)"
)


def hadoop_layer(workshop: Workshop) -> Layer:
    if workshop.settings.source == "packages":
        packages, unpack = _pin_jars(workshop), _from_jar
    else:
        packages, unpack = _pin_release(workshop), _from_release
    launcher = files(__package__).joinpath("hadoop.sh").read_bytes()

    def entries() -> Iterator[Entry]:
        blobs = workshop.fetch(f"Hadoop {HADOOP_VERSION}", packages)
        parts = (*map(unpack, packages, blobs), _commands(launcher))
        return (replace(e, path=f"{HADOOP_HOME}/{e.path}") for part in parts for e in part)

    inputs = ("hadoop", [package.sha256 for package in packages], launcher)
    return make_layer(workshop, f"Pack Hadoop {HADOOP_VERSION}", inputs, entries)


def _commands(launcher: bytes) -> Iterator[Entry]:
    yield file_entry("bin/hadoop", launcher, 0o755)
    for name in ("hdfs", "mapred", "yarn"):
        yield Entry(f"bin/{name}", "symlink", 0o777, target="hadoop")


def _pin_jars(workshop: Workshop) -> list[Package]:
    """Maven resolved them once, in scripts/pin_hadoop_jars.py, so nobody else needs Maven."""
    lines = files(__package__).joinpath("hadoop-jars.txt").read_text().splitlines()
    jars = []
    for path, size, sha256 in (line.split() for line in lines if not line.startswith("#")):
        *_, name, version, _ = path.split("/")
        jars.append(
            Package(
                name=name, version=version, origin="maven", path=path, sha256=sha256, size=int(size)
            )
        )
    return workshop.pin("hadoop", [jar.sha256 for jar in jars], lambda: jars)


def _from_jar(jar: Package, blob: Blob, /) -> Iterator[Entry]:
    if jar.path.endswith("-tests.jar"):
        # HDFS does not start without its pages, and Central has them in no other jar.
        pages = (e for e in entries_of(jar.path, blob.path) if e.path.startswith("webapps/"))
        yield from (replace(page, path=f"share/hadoop/hdfs/{page.path}") for page in pages)
        return
    folder = _JAR_FOLDERS.get("-".join(jar.name.split("-")[:2]), "common/lib")
    with blob.path.open("rb") as content:
        path = f"share/hadoop/{folder}/{posixpath.basename(jar.path)}"
        yield Entry(path, "file", 0o644, blob.size, content)


def _pin_release(workshop: Workshop) -> list[Package]:
    name = f"hadoop-{HADOOP_VERSION}"
    variant = "-aarch64" if workshop.architecture == "arm64" else ""
    path = f"archive.apache.org/dist/hadoop/common/{name}/{name}{variant}.tar.gz"

    def choose() -> list[Package]:
        with workshop.progress.step(f"Fetch Hadoop {HADOOP_VERSION}"):
            blob = _download_by_sha512(workshop, path)
        identity = {"name": "hadoop", "version": HADOOP_VERSION, "path": path}
        return [Package(**identity, origin="releases", sha256=blob.sha256, size=blob.size)]

    return workshop.pin("hadoop", path, choose)


def _download_by_sha512(workshop: Workshop, release_path: str) -> Blob:
    """Apache publishes no SHA-256, so the first download tells the lock file what that is."""
    server, path = workshop.release_server(release_path)
    fix, where = f"Check {server.mirror.setting}.", str(server.mirror)
    checksums = server.read(f"{path}.sha512").decode(errors="replace")
    if not (published := re.search(r"\b[0-9a-f]{128}\b", checksums.lower())):
        raise PaiError(Problem(f"{path}.sha512 holds no SHA-512.", fix, where))

    def write(chunks: Iterator[bytes], file: IO[bytes]) -> None:
        digest = hashlib.sha512()
        with workshop.progress.transfer(posixpath.basename(path), None) as advance:
            for chunk in chunks:
                digest.update(chunk)
                advance(file.write(chunk))
        if digest.hexdigest() != published[0]:
            cause = f"{path} does not have its published SHA-512, so it was thrown away."
            raise PaiError(Problem(cause, fix, where))

    return server.scan(path, lambda chunks: workshop.store.add_written(lambda f: write(chunks, f)))


def _from_release(release: Package, blob: Blob, /) -> Iterator[Entry]:
    for entry in entries_of(release.path, blob.path):
        path = entry.path.partition("/")[2]
        if entry.kind in ("file", "symlink") and _WANTED_OF_RELEASE.fullmatch(path):
            yield replace(entry, path=path, mode=entry.mode | 0o444)
