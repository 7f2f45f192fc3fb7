"""Keeps a flood from filling the disk, and from burying what others did."""

from collections import Counter
from dataclasses import replace

from pai_platform import audit

# Entries in an hour. Past these, requests are only counted.
FROM_ONE_ADDRESS = 30
FROM_ALL_STRANGERS = 300
OF_ONE_KIND_BY_ONE_USER = 1000


class Allowances:
    def __init__(self) -> None:
        self._hour = ""
        self._used = Counter[object]()

    def overdrawn(self, entry: audit.Entry, is_unlimited: bool) -> audit.Entry | None:
        """What to count the entry as, if it gets no row of its own."""
        if self._hour != (hour := audit.hour_of(entry)):
            self._hour, self._used = hour, Counter()
        if entry.is_anonymous:
            if self._used[entry.address] >= FROM_ONE_ADDRESS:
                return replace(entry, username="")
            if self._used[None] >= FROM_ALL_STRANGERS:
                return replace(entry, username="", address="")
            self._used.update([entry.address, None])
        elif is_unlimited or entry.outcome != "done":
            kind = (entry.username, entry.action, entry.outcome)
            self._used[kind] += 1
            if self._used[kind] > OF_ONE_KIND_BY_ONE_USER:
                return replace(entry, address="")
        return None
