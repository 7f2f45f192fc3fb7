"""Whether a pod's image is still on its way. A pod's status cannot tell that, but its events can.

containerd ends a pull that has stopped making progress. So one that goes on is worth waiting for.
"""

from datetime import datetime
from functools import partial

from pai_platform.jobs.controller.errands import Errands
from pai_platform.jobs.controller.kubernetes import Kubernetes

_ASK_EVERY_SECONDS = 10
_PROGRESS = {"Pulling", "Pulled", "Created", "Started"}


class Pulls:
    def __init__(self, job_key: str, kubernetes: Kubernetes, errands: Errands) -> None:
        self._job_key, self._kubernetes, self._errands = job_key, kubernetes, errands
        self._last_events: dict[str, object] = {}
        self._rounds: dict[str, float] = {}

    def may_be_under_way(self, pod: str, now: datetime) -> bool:
        """True too until Kubernetes has answered."""
        asked_at = self._rounds.setdefault(pod, now.timestamp())
        ask = partial(self._kubernetes.last_event, pod)
        errand = self._errands.ensure(self._job_key, ("pull", pod, asked_at), lambda: ask)
        if not errand.finished_at:
            return True
        # Events are dropped after an hour, and a pull may take longer.
        if errand.result:
            self._last_events[pod] = errand.result
        if now.timestamp() - asked_at >= _ASK_EVERY_SECONDS:
            self._rounds[pod] = now.timestamp()
        return self._last_events.get(pod) in _PROGRESS
