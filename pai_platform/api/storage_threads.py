"""The shared files and HDFS each have threads of their own, so a hang holds up nothing else."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Annotated, Protocol, TypeVar

from fastapi import Depends, Request

from pai_platform.errors import UnavailableError
from pai_platform.storage.failures import explained

Result = TypeVar("Result")

COUNT = 16
WAIT_SECONDS = 10.0
BLOCK_BYTES = 2**20


class Closable(Protocol):
    def close(self) -> None: ...


class Readable(Closable, Protocol):
    def read(self, size: int, /) -> bytes: ...


class StorageThreads:
    def __init__(self, what: str = "The shared files", service: str = "storage") -> None:
        self._what, self._service = what, service
        self._threads = ThreadPoolExecutor(COUNT, thread_name_prefix=service)
        self._free = asyncio.Semaphore(COUNT)

    async def run(self, work: Callable[[], Result]) -> Result:
        try:
            await asyncio.wait_for(self._free.acquire(), WAIT_SECONDS)
        except TimeoutError:
            raise UnavailableError(
                f"{self._what} are busy, or do not answer. Try again soon. If it lasts, "
                f"ask an admin to look at `paictl service status -n {self._service}`."
            ) from None
        running = asyncio.wrap_future(self._threads.submit(work))
        # A caller who leaves does not free the thread.
        running.add_done_callback(lambda _: self._free.release())
        return await asyncio.shield(running)

    def close_later(self, file: Closable) -> None:
        """Even closing can hang."""
        self._threads.submit(file.close)


async def blocks_of(file: Readable, threads: StorageThreads) -> AsyncGenerator[bytes, None]:
    """It closes the file."""
    try:
        while block := await threads.run(lambda: file.read(BLOCK_BYTES)):
            yield block
    except OSError as error:
        raise explained(error, "the file") from None
    finally:
        threads.close_later(file)


async def send_body(
    request: Request, threads: StorageThreads, write: Callable[[bytes], None]
) -> None:
    """In large blocks, since each costs a trip to a thread."""
    pending: list[bytes] = []
    size = 0
    async for chunk in request.stream():
        pending.append(chunk)
        size += len(chunk)
        if size >= BLOCK_BYTES:
            await threads.run(partial(write, b"".join(pending)))
            pending, size = [], 0
    if size:
        await threads.run(partial(write, b"".join(pending)))


async def _hdfs_threads(request: Request) -> StorageThreads:
    threads: StorageThreads = request.app.state.hdfs_threads
    return threads


async def _threads(request: Request) -> StorageThreads:
    threads: StorageThreads = request.app.state.storage_threads
    return threads


ThreadsDep = Annotated[StorageThreads, Depends(_threads)]
HdfsThreadsDep = Annotated[StorageThreads, Depends(_hdfs_threads)]
