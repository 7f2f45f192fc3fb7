"""When a backup is due. The last success is kept in the cluster, so a restart changes nothing."""

import logging
from collections.abc import Callable, Mapping
from datetime import UTC, datetime

from pai_formats.backups.results import LAST_SUCCESS, LAST_TERMS
from pai_formats.problems import PaiError
from pai_platform.backups.settings import Schedule

logger = logging.getLogger(__name__)

_FIRST_RETRY_SECONDS = 60
_LONGEST_RETRY_SECONDS = 3600


class Keeper:
    def __init__(self, schedule: Schedule, address: str, take: Callable[[datetime], str]) -> None:
        self._schedule, self._take = schedule, take
        self._terms = "\n".join([address, *schedule.recipients])
        self._failures, self._next_try = 0, 0.0

    def is_due(self, stored: Mapping[str, str], now: float) -> bool:
        """A new place or key is tried at once, so that the admin soon learns whether it works."""
        if now < self._next_try:
            return False
        is_same = stored.get("ok") == "true" and stored.get(LAST_TERMS) == self._terms
        return not (is_same and self._schedule.latest_turn(now) <= int(stored[LAST_SUCCESS]) <= now)

    def run(self, clock: Callable[[], float]) -> dict[str, str]:
        """Returns what to store."""
        started = datetime.fromtimestamp(int(clock()), UTC)
        try:
            said = self._take(started)
        except PaiError as error:
            pause = min(_FIRST_RETRY_SECONDS * 2**self._failures, _LONGEST_RETRY_SECONDS)
            self._failures, self._next_try = self._failures + 1, clock() + pause
            why = " ".join(f"{problem} {problem.fix}" for problem in error.problems)
            logger.error("The backup failed, and is tried again in %d s. %s", pause, why)
            return {"ok": "false", "result": f"Failed at {started:%Y-%m-%d %H:%M} UTC. {why}"}
        logger.info("%s", said)
        self._failures = 0
        success = str(int(started.timestamp()))
        return {"ok": "true", "result": said, LAST_SUCCESS: success, LAST_TERMS: self._terms}
