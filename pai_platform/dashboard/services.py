"""Each service's state, by the very rules of `paictl service status`."""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from http import HTTPStatus

from pai_formats.health import diagnosis
from pai_formats.health.diagnosis import Fault
from pai_formats.health.objects import Manifest
from pai_formats.health.services import ServiceStatus, Switch, not_running, running
from pai_platform.dashboard.cluster import WORKLOAD_GROUPS, Cluster
from pai_platform.dashboard.kubernetes import Kubernetes, path_of
from pai_platform.dashboard.views import Health, Pod
from pai_platform.portal.failures import PageError
from pai_platform.settings import KnownService, Settings

_HEALTHS = {"ready": Health.OK, "not ready": Health.WARNING, "failing": Health.DOWN}


@dataclass(frozen=True)
class Service:
    status: ServiceStatus
    description: str
    pods: list[Pod]
    result: Mapping[str, str]

    @property
    def name(self) -> str:
        return self.status.name

    @property
    def health(self) -> Health:
        return _HEALTHS.get(self.status.state, Health.OFF)

    @property
    def fix(self) -> str:
        faults = (pod.fault for pod in self.pods if pod.fault)
        return next((fault.fix for fault in faults if fault.cause == self.status.detail), "")


class Services:
    def __init__(self, cluster: Cluster, kubernetes: Kubernetes, settings: Settings) -> None:
        self._cluster, self._kubernetes, self._settings = cluster, kubernetes, settings
        self._results: dict[str, Mapping[str, str]] = {}

    async def read(self) -> list[Service]:
        """Those in trouble come first."""
        if not self._cluster.failure:
            await self._read_results()
        known, records = self._settings.known_services, self._cluster.records
        pods = defaultdict(list)
        for pod in self._cluster.pods:
            pods[pod.service].append(pod)
        services = [
            Service(
                self._status(name, records.get(name, {}), pods[name]),
                known.get(name, KnownService()).description,
                pods[name],
                self._results.get(name, {}),
            )
            for name in {**known, **records}
            if (name in known and known[name].is_enabled) or _kinds(records.get(name, {}))
        ]
        return sorted(services, key=lambda service: (service.health.rank, service.name))

    async def _read_results(self) -> None:
        for name, known in self._settings.known_services.items():
            if known.result_config_map:
                path = path_of("configmaps", known.result_config_map, self._settings.namespace)
                try:
                    self._results[name] = (await self._kubernetes.call("GET", path)).get("data", {})
                except PageError as failure:
                    if failure.status != HTTPStatus.NOT_FOUND:
                        raise
                    self._results[name] = {}

    def _status(self, name: str, record: Manifest, pods: list[Pod]) -> ServiceStatus:
        switch = Switch(record.get("switch", Switch.STOPPED))
        if switch is not Switch.ON:
            return not_running(name, switch)

        def find_faults(unready: list[Manifest]) -> Iterator[tuple[Manifest, Fault]]:
            events = self._events_by_uid()
            suspects = (pod.unready for pod in pods if pod.unready)
            return diagnosis.find_faults(unready, suspects, lambda p: events[p["metadata"]["uid"]])

        workloads = [each.outline for each in self._cluster.workloads if each.service == name]
        should_have_some = _kinds(record) & WORKLOAD_GROUPS.keys()
        return running(
            name, workloads if should_have_some else None, find_faults, self._results.get(name)
        )

    def _events_by_uid(self) -> defaultdict[str, list[Manifest]]:
        events = defaultdict(list)
        for event in sorted(self._cluster.events, key=lambda event: event.version):
            events[event.uid].append({"reason": event.reason, "message": event.message})
        return events


def _kinds(record: Manifest) -> set[str]:
    return {kind for _, kind in json.loads(record.get("kinds", "[]"))}
