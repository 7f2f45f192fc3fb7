"""A bundle as one file, to carry across an air gap.

It is a tar archive of the part of the cache that the bundle needs, with its lock. Once that is in
another cache, the same build runs there and finds every result ready.
"""

import gzip
import hashlib
import io
import os
import tarfile
import zlib
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import IO

from pydantic import BaseModel, ValidationError

from pai_formats.problems import PaiError, Problem
from pai_management.bundle.lock_file import LockedBundle, Sha256
from pai_management.bundle.model import Blob, Bundle
from pai_management.bundle.store import CHUNK_BYTES, Store, gzipped
from pai_management.progress import Progress

_FORMAT = 1
_CONTENTS = "paictl-bundle.json"
_MAX_CONTENTS_BYTES = 5_000_000
_COPY_AGAIN = "Copy it again, and compare `sha256sum` on both sides."


class _Maker(BaseModel):
    """The part of the contents that every format keeps."""

    format: int
    paictl: str


class Contents(_Maker):
    source: str
    architecture: str
    lock: LockedBundle
    results: dict[Sha256, dict[str, tuple[Sha256, int]]]


def write_bundle_file(
    path: Path, bundle: Bundle, lock: LockedBundle, store: Store, progress: Progress
) -> None:
    results = dict(sorted(store.results_used.items()))
    contents = Contents(
        format=_FORMAT,
        paictl=version("paictl"),
        source=bundle.source,
        architecture=bundle.architecture,
        lock=lock.model_copy(update={"parts": dict(sorted(lock.parts.items()))}),
        results={
            key: {name: (blob.sha256, blob.size) for name, blob in result.items()}
            for key, result in results.items()
        },
    )
    text = contents.model_dump_json().encode()
    programs = {file.blob for file in (*bundle.files, *bundle.master_files)}
    blobs = {blob for result in results.values() for blob in result.values()}
    sources = sorted(gzipped(blob) if blob in programs else blob.path for blob in blobs)
    staged = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with (
            progress.transfer(path.name, sum(s.stat().st_size for s in sources)) as advance,
            tarfile.open(staged, "w") as archive,
        ):
            # The name carries the digest, so that damage to the contents shows too.
            _add(archive, f"{hashlib.sha256(text).hexdigest()}.{_CONTENTS}", io.BytesIO(text))
            for source in sources:
                with source.open("rb") as file:
                    advance(_add(archive, source.name, file))
        staged.replace(path)
    except OSError as error:
        fix = "Check the folder, its permissions and the free space there."
        raise PaiError(Problem(f"Cannot be written: {error.strerror}.", fix, str(path))) from None
    finally:
        staged.unlink(missing_ok=True)


def read_contents(path: Path) -> Contents:
    rebuild = "Make one with `paictl bundle build -p DIR -o FILE`."
    foreign = PaiError(Problem("This is not a paictl bundle.", rebuild, str(path)))
    with path.open("rb") as file:
        try:
            header = tarfile.TarInfo.frombuf(file.read(tarfile.BLOCKSIZE), "utf-8", "replace")
        except tarfile.TarError:
            raise foreign from None
        sha256, _, name = header.name.partition(".")
        if name != _CONTENTS or header.size > _MAX_CONTENTS_BYTES:
            raise foreign
        text = file.read(header.size)
    if hashlib.sha256(text).hexdigest() != sha256:
        raise _damaged(path)
    try:
        maker, mine = _Maker.model_validate_json(text), version("paictl")
        if (maker.format, maker.paictl) != (_FORMAT, mine):
            cause = f"paictl {maker.paictl} made this bundle, and this is paictl {mine}."
            fix = f"Install paictl {maker.paictl} here, or build the bundle with paictl {mine}."
            raise PaiError(Problem(cause, fix, str(path)))
        return Contents.model_validate_json(text)
    except ValidationError:
        raise foreign from None


def load_into_cache(path: Path, contents: Contents, store: Store, progress: Progress) -> None:
    """Reads only the blobs that the cache lacks, and checks each against its digest."""
    sizes = dict(entry for result in contents.results.values() for entry in result.values())
    blobs = {sha256: blob for sha256, size in sizes.items() if (blob := store.find(sha256, size))}
    try:
        with tarfile.open(path, "r:") as archive:
            members = {member.name.removesuffix(".gz"): member for member in archive}
            if not members.keys() >= sizes.keys():
                raise _damaged(path)
            if absent := sorted(sizes.keys() - blobs.keys()):
                with (
                    progress.step(f"Read {path.name}"),
                    progress.transfer(path.name, sum(sizes[name] for name in absent)) as advance,
                ):
                    for name in absent:
                        blobs[name] = _load(archive, members[name], sizes[name], store, advance)
    except (tarfile.TarError, EOFError, gzip.BadGzipFile, zlib.error):
        raise _damaged(path) from None
    for key, result in contents.results.items():
        store.record(key, {name: blobs[sha256] for name, (sha256, _) in result.items()})


def _add(archive: tarfile.TarFile, name: str, file: IO[bytes]) -> int:
    header = tarfile.TarInfo(name)
    header.size = file.seek(0, io.SEEK_END)
    file.seek(0)
    archive.addfile(header, file)
    return header.size


def _load(
    archive: tarfile.TarFile,
    member: tarfile.TarInfo,
    size: int,
    store: Store,
    advance: Callable[[int], None],
) -> Blob:
    stored = archive.extractfile(member) if member.isfile() else None
    if stored is None:
        raise tarfile.ReadError(member.name)
    content = gzip.GzipFile(fileobj=stored) if member.name.endswith(".gz") else stored
    digest = hashlib.sha256()
    with store.scratch() as scratch:
        with (scratch / "blob").open("wb") as file:
            while file.tell() <= size and (chunk := content.read(CHUNK_BYTES)):
                digest.update(chunk)
                advance(file.write(chunk))
        if digest.hexdigest() != member.name.removesuffix(".gz"):
            raise tarfile.ReadError(member.name)
        return store.adopt(scratch / "blob", digest.hexdigest())


def _damaged(path: Path) -> PaiError:
    return PaiError(Problem("This bundle is cut short or damaged.", _COPY_AGAIN, str(path)))
