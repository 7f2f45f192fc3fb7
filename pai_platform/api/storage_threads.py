"""Work on the shared files has its own threads, so a mount that hangs holds up nothing else."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, BinaryIO, TypeVar

from fastapi import Depends, Request

from pai_platform.errors import UnavailableError

Result = TypeVar("Result")

COUNT = 16
WAIT_SECONDS = 10.0


class StorageThreads:
    def __init__(self) -> None:
        self._threads = ThreadPoolExecutor(COUNT, thread_name_prefix="storage")
        self._free = asyncio.Semaphore(COUNT)

    async def run(self, work: Callable[[], Result]) -> Result:
        try:
            await asyncio.wait_for(self._free.acquire(), WAIT_SECONDS)
        except TimeoutError:
            raise UnavailableError(
                "The shared files are busy, or do not answer. Try again soon. If it lasts, "
                "ask an admin to look at `paictl service status -n storage`."
            ) from None
        running = asyncio.wrap_future(self._threads.submit(work))
        # A caller who leaves does not free the thread.
        running.add_done_callback(lambda _: self._free.release())
        return await asyncio.shield(running)

    def close_later(self, file: BinaryIO) -> None:
        """Even closing can hang."""
        self._threads.submit(file.close)


async def _threads(request: Request) -> StorageThreads:
    threads: StorageThreads = request.app.state.storage_threads
    return threads


ThreadsDep = Annotated[StorageThreads, Depends(_threads)]
