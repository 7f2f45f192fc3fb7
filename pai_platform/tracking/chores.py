"""The REST server's threads that read printed metrics, and clear away checkpoints."""

import logging
import time
from collections.abc import Callable
from threading import Thread

from pai_platform.errors import ApiError
from pai_platform.store import UNREACHABLE, Database
from pai_platform.store.artifacts import ArtifactStore
from pai_platform.tracking.printed import collect_from_running
from pai_platform.tracking.retention import apply_retention
from pai_platform.tracking.sweeping import sweep

logger = logging.getLogger(__name__)


def start_chores(database: Database, artifacts: ArtifactStore) -> None:
    def tidy_up() -> None:
        apply_retention(database)
        sweep(database, artifacts)

    for what, seconds, chore in (
        ("Reading printed metrics", 1, lambda: collect_from_running(database, artifacts)),
        ("Removing checkpoints", 5, tidy_up),
    ):
        Thread(target=_repeat, args=(what, seconds, chore), daemon=True).start()


def _repeat(what: str, seconds: float, chore: Callable[[], None]) -> None:
    told = ""
    while True:
        time.sleep(seconds)
        try:
            chore()
            told = ""
        except Exception as error:
            if str(error) != told:
                is_known = isinstance(error, (ApiError, *UNREACHABLE))
                logger.warning("%s has to wait. %s", what, error, exc_info=not is_known)
            told = str(error)
