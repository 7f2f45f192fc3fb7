"""Resting between passes while news floods in, so that each pass takes in more of it.

A pass costs much the same for one new job as for fifty. Back to back, passes would take a whole
core from the REST server and Kubernetes, which share the machine.
"""

BURST_SECONDS = 0.25
"""So much work is done with no rest, so a job on a quiet cluster never waits."""
SHARE = 0.2
LONGEST_REST_SECONDS = 0.25


class Pace:
    def __init__(self, now: float) -> None:
        self._credit, self._counted_at = BURST_SECONDS, now

    def rest_after(self, worked: float, now: float) -> float:
        """Both are seconds, and `worked` is processor time."""
        earned, self._counted_at = (now - self._counted_at) * SHARE, now
        credit = min(self._credit + earned, BURST_SECONDS) - worked
        self._credit = max(credit, -LONGEST_REST_SECONDS * SHARE)
        return max(-self._credit / SHARE, 0)
