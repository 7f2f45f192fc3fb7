"""Work that needs much memory takes turns on one thread, however many ask for it at once."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar

from fastapi.concurrency import run_in_threadpool

Result = TypeVar("Result")

_worker = ThreadPoolExecutor(max_workers=1, thread_name_prefix="heavy")


async def run(work: Callable[[], Result], *, is_heavy: bool) -> Result:
    if is_heavy:
        return await asyncio.wrap_future(_worker.submit(copy_context().run, work))
    return await run_in_threadpool(work)
