"""Machines that go away under an attempt: the failures that this explains, and the fence."""

from datetime import datetime, timedelta

from pai_platform.jobs.controller.cluster import Cluster
from pai_platform.jobs.controller.kubernetes import Kubernetes
from pai_platform.jobs.controller.views import Pod
from pai_platform.jobs.manifests import GIVEN_UP_LABEL

AFTERMATH = timedelta(minutes=1)
"""A machine that is back tells of itself first, and then of what became of its tasks."""


class Absences:
    """For one attempt, which must ask about each of its machines in every sweep."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._boots: dict[str, str] = {}
        self._latest: dict[str, tuple[datetime, str]] = {}

    def recent(self, machine: str, now: datetime) -> str | None:
        """What befell the machine, if it is away or has only just come back."""
        if self._cluster.absent_since(machine, now):
            self._latest[machine] = now, f"Machine {machine} stopped answering."
        else:
            # A quick restart is over before Kubernetes misses the machine.
            boot = self._cluster.nodes[machine].boot_id
            if self._boots.get(machine, boot) != boot:
                self._latest[machine] = now, f"Machine {machine} restarted."
            self._boots[machine] = boot
        at, what = self._latest.get(machine, (None, None))
        return what if at and now - at < AFTERMATH else None


def fence_off(kubernetes: Kubernetes, task: Pod, mount: Pod | None) -> None:
    """Has the job firewall keep the task's machine from the files until the task has ended.

    The machine's mount ends too. It holds the task's unsent writes, and would deliver them later.
    It goes first, since a task that waits for a fenced mount cannot even be killed.
    """
    if mount:
        kubernetes.end_at_once(mount.namespace, mount.name)
    kubernetes.label_pod(task.name, GIVEN_UP_LABEL)
    kubernetes.end_at_once(task.namespace, task.name)
