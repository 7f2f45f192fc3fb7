"""The same action on many things at once."""

import threading
from collections.abc import Callable, Iterable
from queue import Empty, SimpleQueue
from typing import TypeVar

from pai_formats.problems import PaiError, Problem

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


def for_each(
    items: Iterable[Item], action: Callable[[Item], Outcome], limit: int = 64
) -> list[Outcome]:
    """Results in the items' order. Every item gets its turn, then one error names all failures."""
    waiting: SimpleQueue[tuple[int, Item]] = SimpleQueue()
    for numbered in enumerate(items):
        waiting.put(numbered)
    outcomes: dict[int, Outcome] = {}
    failures: dict[int, BaseException] = {}
    abandoned = threading.Event()

    def work() -> None:
        while not abandoned.is_set():
            try:
                index, item = waiting.get_nowait()
            except Empty:
                return
            try:
                outcomes[index] = action(item)
            except BaseException as failure:
                failures[index] = failure

    # Daemon threads, because Python waits for a pool's threads at exit, even after Ctrl-C.
    count = min(max(limit, 1), waiting.qsize())
    workers = [threading.Thread(target=work, daemon=True) for _ in range(count)]
    try:
        for worker in workers:
            worker.start()
        for worker in workers:
            worker.join()
    finally:
        abandoned.set()

    if failures:
        raise _combined([failures[index] for index in sorted(failures)])
    return [outcomes[index] for index in sorted(outcomes)]


def _combined(failures: list[BaseException]) -> BaseException:
    problems: list[Problem] = []
    for failure in failures:
        if not isinstance(failure, PaiError):
            return failure  # A bug must not hide among the user's problems.
        problems += failure.problems
    # A jump host that is down fails every machine behind it in the same words.
    return PaiError(*dict.fromkeys(problems))
