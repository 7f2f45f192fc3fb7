"""Calls to Kubernetes, made on other threads so that a slow one holds up no decision."""

import logging
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import datetime, timedelta

from pai_platform.kube.api import KubernetesError
from pai_platform.store import utc_now

logger = logging.getLogger(__name__)

RETRY_AFTER = timedelta(seconds=1)

Action = Callable[[], object]


@dataclass
class Errand:
    is_under_way: bool = False
    succeeded: bool = False
    result: object = None
    error: KubernetesError | None = None
    finished_at: datetime | None = None


class Errands:
    """Each errand belongs to a job, and is done once however often it is asked for."""

    def __init__(self, on_finish: Callable[[str], None]) -> None:
        self._on_finish = on_finish
        self._errands: dict[str, dict[Hashable, Errand]] = {}
        self._queued: list[tuple[ThreadPoolExecutor, str, Errand, Action]] = []
        # Handing large code to a large gang must not keep other jobs' pods from being made.
        self._quick = ThreadPoolExecutor(8, "errand")
        self._slow = ThreadPoolExecutor(16, "slow-errand")

    def ensure(
        self, job_key: str, name: Hashable, prepare: Callable[[], Action], *, slow: bool = False
    ) -> Errand:
        """`prepare` runs here and may read rows. The action that it gives must not."""
        errand = self._errands.setdefault(job_key, {}).setdefault(name, Errand())
        if errand.is_under_way or errand.succeeded:
            return errand
        if not errand.finished_at or utc_now() - errand.finished_at >= RETRY_AFTER:
            self._queued.append((self._slow if slow else self._quick, job_key, errand, prepare()))
            errand.is_under_way = True
        return errand

    def find(self, job_key: str, name: Hashable) -> Errand | None:
        return self._errands.get(job_key, {}).get(name)

    def launch(self) -> None:
        """Only once the decisions behind the errands are committed."""
        for threads, job_key, errand, action in self._queued:
            threads.submit(self._run, job_key, errand, action)
        self._queued.clear()

    def discard(self, job_key: str, name: Hashable) -> None:
        """Lets an errand that is done be asked for again."""
        del self._errands[job_key][name]

    def forget(self, job_key: str) -> None:
        self._errands.pop(job_key, None)

    def close(self) -> None:
        for threads in (self._quick, self._slow):
            threads.shutdown(wait=False, cancel_futures=True)

    def _run(self, job_key: str, errand: Errand, action: Action) -> None:
        try:
            errand.result = action()
            errand.error = None
        except KubernetesError as error:
            logger.warning("Job %s: %s", job_key, error)
            errand.error = error
        except Exception as error:
            logger.exception("Job %s: an errand failed.", job_key)
            errand.error = KubernetesError(f"The platform failed: {error}")
        errand.finished_at = utc_now()
        errand.succeeded = errand.error is None
        errand.is_under_way = False
        self._on_finish(job_key)
