"""What Kubernetes' objects say about a service's health. Nothing here touches the cluster."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from pai_formats.health.objects import (
    GUARDED,
    PERMIT_VOLUME,
    SERVICE_LABEL,
    Manifest,
    describe,
    pod_template,
    revision_of,
    spares_jobs,
)
from pai_formats.images import advice_on_missing

# What may pass by itself, as after a machine's start, gets this long to do so.
PATIENCE_SECONDS = 15

PULL_REASONS = {"ErrImagePull", "ImagePullBackOff", "RegistryUnavailable", "ImageInspectError"}
IMAGE_REASONS = {*PULL_REASONS, "ErrImageNeverPull", "InvalidImageName"}
SETUP_REASONS = {"CreateContainerConfigError", "CreateContainerError", "RunContainerError"}
STUCK_EVENTS = {"FailedMount", "FailedCreatePodSandBox", "NetworkNotReady"}

CHECK_MACHINES = "Check the machines with `paictl cluster status -p DIR`."
CHECK_MANIFEST = "Correct the service's template; `paictl service render` shows the result."


@dataclass(frozen=True)
class Fault:
    cause: str
    fix: str
    detail: str = ""
    container: str | None = None
    """The one whose log is the evidence."""
    patience_seconds: int = 0
    image: str | None = None
    """The one that the pod cannot get."""


def ready_count(workload: Manifest) -> tuple[int, int]:
    """How many of its current pods are ready, and how many should be."""
    spec, status = workload["spec"], workload.get("status", {})
    match workload["kind"]:
        case "Job":
            return status.get("succeeded", 0), spec.get("completions") or 1
        case "DaemonSet" if spares_jobs(workload):
            return status.get("numberAvailable", 0), status.get("desiredNumberScheduled", 0)
        case "DaemonSet":
            ready = min(status.get("numberAvailable", 0), status.get("updatedNumberScheduled", 0))
            return ready, status.get("desiredNumberScheduled", 0)
        case "Deployment" | "StatefulSet":
            outdated = status.get("replicas", 0) - status.get("updatedReplicas", 0)
            return max(status.get("availableReplicas", 0) - outdated, 0), spec["replicas"]
    return 0, 0


def is_ready(workload: Manifest) -> bool:
    observed = workload.get("status", {}).get("observedGeneration", 0)
    if workload["kind"] not in ("Job", "CronJob") and observed < workload["metadata"]["generation"]:
        return False
    ready, wanted = ready_count(workload)
    return ready >= wanted


def is_pod_ready(pod: Manifest) -> bool:
    return bool(_condition(pod, "Ready", "True"))


def find_faults(
    workloads: list[Manifest],
    pods: Iterable[Manifest],
    events_of: Callable[[Manifest], list[Manifest]],
) -> Iterator[tuple[Manifest, Fault]]:
    for workload in workloads:
        if fault := workload_fault(workload):
            yield workload, fault
    for pod in unready_pods(workloads, pods):
        if fault := pod_fault(pod) or event_fault(pod, events_of(pod)):
            yield pod, fault


def unready_pods(workloads: list[Manifest], pods: Iterable[Manifest]) -> list[Manifest]:
    """A pod of earlier settings, or one that is on its way out, says nothing about this start."""
    revisions = {revision_of(pod_template(workload)) for workload in workloads}
    return [
        pod
        for pod in pods
        if revision_of(pod) in revisions
        and not pod["metadata"].get("deletionTimestamp")
        and not is_pod_ready(pod)
    ]


def workload_fault(workload: Manifest) -> Fault | None:
    if refused := _condition(workload, "ReplicaFailure", "True"):
        cause = f"{describe(workload)} is not allowed to make its pods."
        return Fault(cause, CHECK_MANIFEST, refused["message"], patience_seconds=5)
    return None


def pod_fault(pod: Manifest) -> Fault | None:
    status = pod["status"]
    for container in container_statuses(pod):
        if fault := _container_fault(pod, container):
            return fault
    if status.get("phase") == "Failed":
        cause = f"{title(pod)} was turned away by its machine ({status.get('reason', 'Failed')})."
        fix = "Free some memory or disk space there."
        return Fault(cause, fix, status.get("message", ""))
    if unplaced := _condition(pod, "PodScheduled", "False"):
        cause = f"{title(pod)} fits on no machine."
        fix = f"Make room for it, or ask for less in its template. {CHECK_MACHINES}"
        return Fault(cause, fix, unplaced.get("message", ""), patience_seconds=PATIENCE_SECONDS)
    return None


def event_fault(pod: Manifest, events: list[Manifest]) -> Fault | None:
    """Why a pod's containers are never made is told only in its events."""
    stuck = [event for event in events if event.get("reason") in STUCK_EVENTS]
    # During a pull the pod's status lags, though its volumes and network are there.
    has_begun = any(event.get("reason") == "Pulling" for event in events)
    if not stuck or has_begun or _condition(pod, "PodReadyToStartContainers", "True"):
        return None
    event = stuck[-1]
    if f'"{PERMIT_VOLUME}"' in event.get("message", ""):
        # A short wait is usual, and its event stays while the pod is made.
        cause = f"{title(pod)} waits for job-firewall to close the ports in its `{GUARDED}`."
        fix = "`paictl service logs -p DIR -n job-firewall` shows why that has not happened."
        return Fault(cause, fix, patience_seconds=6 * PATIENCE_SECONDS)
    if "failed to sync" in event.get("message", ""):
        # kubelet gives the API server one second, and then tries again by itself.
        cause = f"{title(pod)} waits for its machine to read a volume from Kubernetes."
        fix = "The machine or the master is busy. If that lasts, run `paictl doctor -p DIR`."
        return Fault(cause, fix, event["message"], patience_seconds=6 * PATIENCE_SECONDS)
    cause, fix = "gets no network", "Repair the machine with `paictl cluster k8s-bootup -p DIR`."
    if event["reason"] == "FailedMount":
        cause, fix = "cannot mount a volume", "Make what is named above, or correct the template."
    detail = event.get("message", "")
    return Fault(f"{title(pod)} {cause}.", fix, detail, patience_seconds=PATIENCE_SECONDS)


def container_statuses(pod: Manifest) -> Iterator[dict[str, Any]]:
    yield from pod["status"].get("initContainerStatuses", ())
    yield from pod["status"].get("containerStatuses", ())


def title(pod: Manifest) -> str:
    node = pod["spec"].get("nodeName")
    return f"{describe(pod)} on {node}" if node else describe(pod)


def _container_fault(pod: Manifest, container: dict[str, Any]) -> Fault | None:
    state = container.get("state", {})
    waiting = state.get("waiting", {})
    reason, message = waiting.get("reason"), waiting.get("message", "")
    if reason in IMAGE_REASONS:
        image = container["image"]
        cause = f"{title(pod)} cannot get the image {image}."
        return Fault(cause, _image_fix(pod, image, reason), message, image=image)
    if reason in SETUP_REASONS:
        cause = f"{title(pod)} cannot make its container {container['name']}."
        return Fault(cause, CHECK_MANIFEST, message, patience_seconds=3)

    # One crash may be bad luck. A second, with no good run since, is a loop.
    ended = state.get("terminated") or container.get("lastState", {}).get("terminated")
    is_final = container["restartCount"] > 0 or pod["status"].get("phase") == "Failed"
    is_done = "terminated" in state and ended["exitCode"] == 0
    if not ended or not is_final or is_done or "running" in state:
        return None
    how = f"exit code {ended['exitCode']}"
    fix = "Mend what these last lines of its log name, and start the service again."
    if ended.get("reason") == "OOMKilled":
        how, fix = "out of memory", "Raise its memory limit, or free some memory on the machine."
    cause = f"{title(pod)} keeps crashing ({how})."
    return Fault(cause, fix, ended.get("message", ""), container["name"])


def _image_fix(pod: Manifest, image: str, reason: str) -> str:
    if SERVICE_LABEL in pod["metadata"].get("labels", {}):
        return (
            "Correct the image's name, or give the service a recipe and list it under `images` "
            "in service.yaml. Starting the service again sends the listed images."
        )
    if reason == "InvalidImageName":
        return "That is no image's name. Write it like `team/tool:1.0`, in lower case."
    if reason == "ErrImageNeverPull":
        return "The pod forbids pulling. Send the image to its machine with `paictl image load`."
    return advice_on_missing(image)


def _condition(item: Manifest, kind: str, status: str) -> dict[str, Any] | None:
    conditions = item.get("status", {}).get("conditions") or ()
    return next((c for c in conditions if (c["type"], c["status"]) == (kind, status)), None)
