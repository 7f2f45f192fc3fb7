"""How often one client may do things. Counts are kept in memory, and start afresh on a restart."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from threading import Lock

from limits import RateLimitItem, RateLimitItemPerHour, RateLimitItemPerMinute
from limits.storage import MemoryStorage
from limits.strategies import MovingWindowRateLimiter

from pai_platform.errors import IncorrectPasswordError, NoUserError, TooManyRequestsError
from pai_platform.settings import RateLimits

USERS_PER_ADDRESS = 5


@dataclass(frozen=True)
class Counter:
    what: str
    limit: RateLimitItem
    client: str


class RateLimiter:
    def __init__(self, limits: RateLimits) -> None:
        self._limits = limits
        self._windows = MovingWindowRateLimiter(MemoryStorage())
        self._lock = Lock()

    def count_request(self, client: str) -> None:
        limit = RateLimitItemPerMinute(self._limits.requests_per_minute)
        self._admit([Counter("requests", limit, client)], count=True)

    def count_job_list(self, client: str) -> None:
        limit = RateLimitItemPerMinute(self._limits.job_lists_per_minute)
        self._admit([Counter("job lists", limit, client)], count=True)

    def count_submission(self, client: str) -> None:
        limit = RateLimitItemPerHour(self._limits.submissions_per_hour)
        self._admit([Counter("submissions", limit, client)], count=True)

    @contextmanager
    def password_check(self, address: str, username: str) -> Iterator[None]:
        """Counts failures by address, so that nobody can lock another person out."""
        allowed = self._limits.failed_logins_per_minute
        counters = [
            Counter("failed logins", RateLimitItemPerMinute(allowed), f"{username} at {address}"),
            Counter("failed logins", RateLimitItemPerMinute(allowed * USERS_PER_ADDRESS), address),
        ]
        self._admit(counters, count=False)
        # Guesses sent in parallel all pass that check, so each is checked again before its
        # outcome is told.
        try:
            yield
        except (IncorrectPasswordError, NoUserError):
            self._admit(counters, count=True)
            raise
        self._admit(counters, count=False)

    def _admit(self, counters: list[Counter], *, count: bool) -> None:
        counters = [counter for counter in counters if counter.limit.amount]
        with self._lock:
            for counter in counters:
                if not self._windows.test(counter.limit, counter.what, counter.client):
                    raise self._refusal(counter)
            for counter in counters if count else ():
                self._windows.hit(counter.limit, counter.what, counter.client)

    def _refusal(self, counter: Counter) -> TooManyRequestsError:
        window = self._windows.get_window_stats(counter.limit, counter.what, counter.client)
        wait = max(1, math.ceil(window.reset_time - time.time()))
        return TooManyRequestsError(
            f"Too many {counter.what}: the limit is {counter.limit.amount} per "
            f"{counter.limit.GRANULARITY.name}. Try again in {wait} s.",
            wait,
        )
