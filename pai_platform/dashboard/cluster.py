"""A copy of the cluster that watches keep current, so that no page waits for a long list."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Collection
from functools import partial
from typing import Any, TypeVar

from pai_formats.health.objects import Manifest
from pai_formats.health.services import RECORD_LABEL, RECORD_NAMESPACE
from pai_platform.dashboard import manifests
from pai_platform.dashboard.views import Amounts, Event, Node, Pod, Workload
from pai_platform.kube.api import KubernetesApi
from pai_platform.kube.mirror import Mirror

View = TypeVar("View")

WORKLOAD_GROUPS = {
    **dict.fromkeys(("Deployment", "DaemonSet", "StatefulSet"), "apps"),
    **dict.fromkeys(("Job", "CronJob"), "batch"),
}


class Cluster:
    """It changes only on the event loop, so a page sees one state of it between two awaits."""

    def __init__(self, api: KubernetesApi, job_namespace: str) -> None:
        self._api, self._loop = api, asyncio.get_running_loop()
        self._mirrors: list[Mirror[Any]] = []
        self._nodes = self._follow("nodes", manifests.read_node)
        self._pods = self._follow("pods", partial(manifests.read_pod, job_namespace=job_namespace))
        self._events = self._follow("events", manifests.read_event)
        self._records = self._follow(f"namespaces/{RECORD_NAMESPACE}/configmaps", _read_record)
        self._workloads = [
            self._follow(
                f"/apis/{group}/v1/{kind.lower()}s", partial(manifests.read_workload, kind=kind)
            )
            for kind, group in WORKLOAD_GROUPS.items()
        ]

    @property
    def nodes(self) -> Collection[Node]:
        return self._nodes.views.values()

    @property
    def pods(self) -> Collection[Pod]:
        return self._pods.views.values()

    @property
    def events(self) -> Collection[Event]:
        return self._events.views.values()

    @property
    def workloads(self) -> list[Workload]:
        return [workload for mirror in self._workloads for workload in mirror.views.values()]

    @property
    def records(self) -> dict[str, Manifest]:
        """What paictl remembers of each service."""
        return {name: data for name, data in self._records.views.values() if name}

    @property
    def namespaces(self) -> list[str]:
        """Those with something to show."""
        return sorted({pod.namespace for pod in self.pods} | {w.namespace for w in self.workloads})

    @property
    def failure(self) -> str:
        """Why the copy may be out of date."""
        return next((mirror.failure for mirror in self._mirrors if mirror.failure), "")

    def requests(self) -> defaultdict[str, Amounts]:
        """What the pods of each node have asked for."""
        asked: defaultdict[str, Amounts] = defaultdict(Amounts)
        for pod in self.pods:
            if not pod.is_over:
                asked[pod.node] = asked[pod.node].plus(pod.requests)
        return asked

    async def await_listed(self, seconds: float) -> bool:
        deadline = self._loop.time() + seconds
        while not all(mirror.is_listed for mirror in self._mirrors):
            if self.failure or self._loop.time() > deadline:
                return False
            await asyncio.sleep(0.05)
        self._catch_up()
        return True

    def close(self) -> None:
        for mirror in self._mirrors:
            mirror.close()

    def _follow(self, path: str, read: Callable[[Manifest], View]) -> Mirror[View]:
        self._mirrors.append(mirror := Mirror(self._api, path, read, self._note_change))
        return mirror

    def _note_change(self) -> None:
        self._loop.call_soon_threadsafe(self._catch_up)

    def _catch_up(self) -> None:
        for mirror in self._mirrors:
            mirror.catch_up()


def newest_first(event: Event) -> tuple[float, int]:
    return -event.at.timestamp(), -event.version


def _read_record(config_map: Manifest) -> tuple[str, Manifest]:
    name = config_map["metadata"].get("labels", {}).get(RECORD_LABEL, "")
    return name, config_map.get("data", {}) if name else {}
