"""The map: machines, the services and jobs on them, and how each is doing. All of it is pure."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from pai_platform.dashboard.readings import Readings
from pai_platform.dashboard.services import Service
from pai_platform.dashboard.views import Amounts, Health, Node, Pod
from pai_platform.monitoring import Alert
from pai_platform.portal.i18n import N_
from pai_platform.settings import DEFAULT, Settings

MACHINE_DOWN_ALERT = "MachineDown"
SERVICE_WORDS = {
    "ready": N_("Ready"),
    "not ready": N_("Not ready"),
    "failing": N_("Failing"),
    "stopped": N_("Stopped"),
    "off": N_("Off"),
}


@dataclass(frozen=True, slots=True)
class Part:
    kind: str
    name: str
    health: Health
    word: str
    """Its state, yet to be translated."""
    machines: Sequence[str] = ()
    """Where a service or a job runs."""
    loads: Sequence[tuple[str, float]] = ()
    """Those that are known, each from 0 to 1."""
    notes: Sequence[str] = ()
    alerts: Sequence[Alert] = ()
    pool: str = ""

    @property
    def id(self) -> str:
        return f"{self.kind}:{self.name}"

    @property
    def load(self) -> float | None:
        """Of whatever is nearest to running out."""
        return max((share for _, share in self.loads), default=None)

    def touches(self, other: "Part") -> bool:
        return (self.kind == "machine" and self.name in other.machines) or (
            other.kind == "machine" and other.name in self.machines
        )


def machine_parts(
    nodes: Iterable[Node], requests: Mapping[str, Amounts], readings: Readings, settings: Settings
) -> list[Part]:
    pools = {machine: name for name, pool in settings.pools.items() for machine in pool.machines}
    pools |= {agent.machine: agent.pool for agent in settings.agents.values()}
    alerts = defaultdict(list)
    for alert in readings.alerts:
        alerts[alert.machine].append(alert)
    return [
        Part(
            "machine",
            node.name,
            *_state_of_machine(node, alerts[node.name]),
            loads=_asked(node, requests[node.name]) if readings.failure else _used(node, readings),
            notes=list(dict.fromkeys(message for _, message in node.troubles if message)),
            alerts=alerts[node.name],
            pool=pools.get(node.name, DEFAULT) if node.is_worker else "",
        )
        for node in sorted(nodes, key=lambda node: node.name)
    ]


def service_parts(services: Iterable[Service]) -> list[Part]:
    return [
        Part(
            "service",
            service.name,
            service.health,
            SERVICE_WORDS[service.status.state],
            _machines_of(service.pods),
            notes=[note for note in (service.status.detail, service.fix) if note],
        )
        for service in services
    ]


def job_parts(pods: Iterable[Pod], machines: Iterable[Part], readings: Readings) -> list[Part]:
    """Those in trouble first, and then the widest."""
    down = {machine.name for machine in machines if machine.health is Health.DOWN}
    tasks = defaultdict(list)
    for pod in pods:
        if pod.job and not pod.is_over:
            tasks[pod.job].append(pod)
    jobs = [
        Part(
            "job",
            name,
            *_state_of_job(own, down),
            _machines_of(own),
            _used_by_tasks(own, readings),
            [pod.fault.cause for pod in own if pod.fault][:3],
        )
        for name, own in tasks.items()
    ]
    return sorted(jobs, key=lambda job: (job.health.rank, -len(job.machines), job.name))


def _state_of_machine(node: Node, alerts: Sequence[Alert]) -> tuple[Health, str]:
    if not node.is_ready or any(alert.name == MACHINE_DOWN_ALERT for alert in alerts):
        return Health.DOWN, N_("Down")
    if alerts or node.troubles:
        return Health.WARNING, N_("In trouble")
    return (Health.WARNING, N_("Cordoned")) if node.is_cordoned else (Health.OK, N_("Ready"))


def _state_of_job(pods: Sequence[Pod], down: set[str]) -> tuple[Health, str]:
    if any(pod.node in down for pod in pods):
        return Health.DOWN, N_("On a machine that is down")
    if any(pod.fault for pod in pods):
        return Health.DOWN, N_("Stuck")
    if any(pod.is_ending for pod in pods):
        return Health.WARNING, N_("Ending")
    if any(pod.health is not Health.OK for pod in pods):
        return Health.WARNING, N_("Starting")
    return Health.OK, N_("Running")


def _machines_of(pods: Iterable[Pod]) -> list[str]:
    return sorted({pod.node for pod in pods if pod.node})


def _asked(node: Node, asked: Amounts) -> list[tuple[str, float]]:
    shares = (
        part / whole if whole else None for part, whole in zip(asked, node.allocatable, strict=True)
    )
    return _known(*shares)


def _used(node: Node, readings: Readings) -> list[tuple[str, float]]:
    if not (load := readings.machines.get(node.name)):
        return []
    return _known(load.cpu, load.memory, _mean(card.utilization for card in load.gpus))


def _used_by_tasks(pods: Sequence[Pod], readings: Readings) -> list[tuple[str, float]]:
    loads = [(pod.requests, load) for pod in pods if (load := readings.tasks.get(pod.name))]
    return _known(
        _mean(_share(load.cpu_cores, asked.cores) for asked, load in loads),
        _mean(_share(load.memory_bytes, asked.memory) for asked, load in loads),
        _mean(load.gpu_utilization for _, load in loads),
    )


def _known(*shares: float | None) -> list[tuple[str, float]]:
    labelled = zip((N_("CPU"), N_("Memory"), N_("GPU")), shares, strict=True)
    return [(label, min(max(share, 0), 1)) for label, share in labelled if share is not None]


def _share(used: float | None, asked: float) -> float | None:
    return used / asked if used is not None and asked else None


def _mean(values: Iterable[float | None]) -> float | None:
    measured = [value for value in values if value is not None]
    return fmean(measured) if measured else None
