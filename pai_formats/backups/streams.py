"""Archives travel as iterators of chunks. This fits those to libraries that want files."""

import io
import os
import tarfile
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import IO, Any

from pai_formats.backups.model import Member

CHUNK_BYTES = 1 << 18


def chunks_of(file: IO[bytes]) -> Iterator[bytes]:
    return iter(partial(file.read, CHUNK_BYTES), b"")


def as_file(chunks: Iterable[bytes]) -> IO[bytes]:
    return io.BufferedReader(_ChunkReader(chunks), CHUNK_BYTES)


def through(
    convert: Callable[[IO[bytes], IO[bytes]], None], chunks: Iterable[bytes]
) -> Iterator[bytes]:
    """What a function writes that copies from one file to another. It runs in a thread."""
    reading, writing = os.pipe()
    failures: list[Exception] = []

    def until_failure() -> Iterator[bytes]:
        # Foreign code would turn the source's error into one of its own.
        try:
            yield from chunks
        except Exception as error:
            failures.append(error)

    def run() -> None:
        with os.fdopen(writing, "wb") as sink:
            convert(as_file(until_failure()), sink)

    pool = ThreadPoolExecutor(1)
    converting = pool.submit(run)
    pool.shutdown(wait=False)
    with os.fdopen(reading, "rb") as output:
        yield from chunks_of(output)
    converting.exception()
    if failures:
        raise failures[0]
    converting.result()


def untar(chunks: Iterable[bytes]) -> Iterator[Member]:
    """Reads to the very end, so several tar streams may follow each other."""
    with tarfile.open(
        fileobj=as_file(chunks), mode="r|", ignore_zeros=True, encoding="utf-8"
    ) as tar:
        while info := tar.next():
            tar.members.clear()  # type: ignore[attr-defined]  # It would keep every one.
            file = tar.extractfile(info) if info.isfile() else None
            yield Member(info, chunks_of(file) if file else iter(()))


def tar(members: Iterable[Member]) -> Iterator[bytes]:
    for member in members:
        yield member.info.tobuf(tarfile.PAX_FORMAT, "utf-8")
        yield from member.content
        yield bytes(-member.info.size % tarfile.BLOCKSIZE)
    yield bytes(2 * tarfile.BLOCKSIZE)


def file_member(name: str, content: bytes, mode: int = 0o600) -> Member:
    info = tarfile.TarInfo(name)
    info.size, info.mode = len(content), mode
    return Member(info, iter([content]))


class _ChunkReader(io.RawIOBase):
    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._chunks = filter(None, chunks)
        self._unread = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._unread = self._unread or memoryview(next(self._chunks, b""))
        size = min(len(buffer), len(self._unread))
        buffer[:size], self._unread = self._unread[:size], self._unread[size:]
        return size
