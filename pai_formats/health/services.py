"""A service's state, from what the admin asked of it and from its objects."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Literal

from pai_formats.health.diagnosis import Fault, is_ready, ready_count
from pai_formats.health.objects import Manifest, describe

RECORD_LABEL = "pai/record-of"
# Not the platform's namespace, which `service delete` removes.
RECORD_NAMESPACE = "kube-system"


class Switch(StrEnum):
    """What the admin last asked of a service. The cluster stores these words."""

    ON = "on"
    STOPPED = "stopped"
    """With all the others, or never started. A plain `service start` starts it."""
    OFF = "off"
    """By name, so it stays off until it is started by name."""
    HELD = "held"
    """Stopped because a prerequisite was. It comes back with that prerequisite."""


State = Literal["ready", "not ready", "failing", "stopped", "off"]

MACHINE_DOWN = "Not on a machine that is down. `paictl cluster status` names it."
WHY_NOT_RUNNING = {
    Switch.STOPPED: "",
    Switch.OFF: "Stays off until it is started by name.",
    Switch.HELD: "Comes back with its prerequisites.",
}


@dataclass(frozen=True)
class ServiceStatus:
    name: str
    state: State
    ready: int = 0
    wanted: int = 0
    detail: str = ""


def not_running(name: str, switch: Switch) -> ServiceStatus:
    state: State = "off" if switch is Switch.OFF else "stopped"
    return ServiceStatus(name, state, detail=WHY_NOT_RUNNING[switch])


def scaled_to_zero(workloads: Iterable[Manifest]) -> str | None:
    """Names the first. Kubernetes calls such a workload ready, as it lacks no pod."""
    return next((describe(each) for each in workloads if each["spec"].get("replicas") == 0), None)


def running(
    name: str,
    workloads: list[Manifest] | None,
    find_faults: Callable[[list[Manifest]], Iterable[tuple[Manifest, Fault]]],
    result: Mapping[str, str] | None,
) -> ServiceStatus:
    """`workloads` and `result` are None for a service that is not meant to have any."""
    if workloads == []:
        return ServiceStatus(name, "failing", detail="Its pods are gone. Start it again.")
    workloads = workloads or []
    if idle := scaled_to_zero(workloads):
        return ServiceStatus(name, "failing", detail=f"{idle} is scaled to zero. Start it again.")
    counts = [ready_count(workload) for workload in workloads]
    ready, wanted = sum(count[0] for count in counts), sum(count[1] for count in counts)
    if unready := [workload for workload in workloads if not is_ready(workload)]:
        for _, fault in find_faults(unready):
            return ServiceStatus(name, "failing", ready, wanted, fault.cause)
        return ServiceStatus(name, "not ready", ready, wanted)

    if result is None:
        # A DaemonSet stops wanting the pod of a machine that is down.
        is_short = any(item.get("status", {}).get("numberMisscheduled") for item in workloads)
        return ServiceStatus(name, "ready", ready, wanted, MACHINE_DOWN if is_short else "")
    state: State = "failing" if result.get("ok") == "false" else "ready"
    return ServiceStatus(name, state, ready, wanted, result.get("result", "No result yet."))
