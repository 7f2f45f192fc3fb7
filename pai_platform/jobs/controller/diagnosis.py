"""What a pod's status means for its task: how it ended, or what holds it up, and whose fault."""

from dataclasses import dataclass
from datetime import timedelta

from pai_formats.health.diagnosis import PULL_REASONS, SETUP_REASONS
from pai_formats.images import advice_on_missing
from pai_formats.jobs import Role
from pai_platform.jobs.completion import Result
from pai_platform.jobs.controller.views import Cause, Pod
from pai_platform.jobs.states import Outcome
from pai_platform.kube.api import KubernetesError
from pai_platform.settings import JobTimeouts

PLACE_PATIENCE = timedelta(seconds=60)

_REJECTED = "Pod was rejected"
_VANISHED = {"Unknown", "ContainerStatusUnknown"}


@dataclass(frozen=True)
class Obstacle:
    """What keeps a task from starting. If it lasts beyond `patience`, the run ends as `outcome`."""

    message: str
    outcome: Outcome
    patience: timedelta
    is_about_a_pull: bool = False


def ending(pod: Pod, role: Role) -> Result | None:
    """How the run ends, if the pod has ended or somebody else is ending it."""
    if pod.verdict and (pod.is_over or pod.deleted_at):
        return _ended_by_kubernetes(pod, pod.verdict)
    if pod.deleted_at:
        return Result(Outcome.LOST, "Its pod was deleted from outside the platform.")
    if not pod.is_over:
        return None
    if not pod.exit or pod.exit.cause.reason in _VANISHED:
        return Result(Outcome.LOST, f"Its container vanished: {pod.node} may have restarted.")
    code, cause = pod.exit.code, pod.exit.cause
    if code == 0:
        return Result(Outcome.SUCCEEDED, "The command succeeded.", code)
    if cause.reason == "StartError":
        return Result(Outcome.CANNOT_START, f"Its container cannot start: {cause.message}")
    if cause.reason == "OOMKilled":
        memory = role.resources.memory_mib
        message = f"It needed more than its {memory} MB of memory. Raise `memoryMB`."
        return Result(Outcome.FAILED, message, code)
    return Result(Outcome.FAILED, f"The command exited with code {code}.", code)


def obstacle(pod: Pod, role: Role, timeouts: JobTimeouts) -> Obstacle | None:
    if not pod.waiting:
        return None
    reason, message = pod.waiting.reason, pod.waiting.message
    patience = timedelta(seconds=timeouts.image_failure_seconds)
    if reason == "InvalidImageName":
        return Obstacle(f"{role.image} is no image's name.", Outcome.CANNOT_START, timedelta())
    if reason in PULL_REASONS:
        advice = advice_on_missing(role.image)
        text = f"Image {role.image} cannot be pulled. {advice} The runtime says: {message}"
        return Obstacle(text, Outcome.CANNOT_START, patience, is_about_a_pull=True)
    if reason in SETUP_REASONS:
        return Obstacle(f"Its container cannot be made: {message}", Outcome.CANNOT_START, patience)
    if not pod.node:
        text = f"Kubernetes finds no room on the machine chosen for it: {message}"
        return Obstacle(text, Outcome.MACHINE_FAULT, PLACE_PATIENCE)
    return None


def refusal(error: KubernetesError, timeouts: JobTimeouts) -> Obstacle:
    if not error.is_refusal:
        return Obstacle(str(error), Outcome.LOST, timedelta(seconds=timeouts.start_seconds))
    # A new namespace forbids pods for a moment, until its service account is there.
    seconds = timeouts.image_failure_seconds if error.status in (403, 404) else 0
    text = f"Kubernetes refuses it: {error}"
    return Obstacle(text, Outcome.CANNOT_START, timedelta(seconds=seconds))


def _ended_by_kubernetes(pod: Pod, verdict: Cause) -> Result:
    said = f"{verdict.reason}: {verdict.message}"
    if verdict.reason == "Evicted" and "exceeds the limit" in verdict.message:
        return Result(Outcome.FAILED, f"It used more storage than it may. {verdict.message}")
    if verdict.reason == "UnexpectedAdmissionError" or verdict.message.startswith(_REJECTED):
        return Result(Outcome.MACHINE_FAULT, f"Machine {pod.node} turned it away. {said}")
    return Result(Outcome.LOST, f"Kubernetes ended its pod on {pod.node}. {said}")
