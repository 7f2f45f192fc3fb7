"""The end of the `drivers` service: a machine's cards are on offer, and a pod can use them."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from threading import Event

from pai_formats.gpus import AMD_RESOURCE, CHECK_RESOURCE, Share, Slot, read_slots
from pai_formats.health import diagnosis
from pai_formats.health.objects import SERVICE_LABEL
from pai_formats.problems import PaiError, Problem
from pai_management.progress import Progress
from pai_management.services.api import NODE, POD, Api, Kind
from pai_management.services.manifests import NAMESPACE, Manifest
from pai_management.services.objects import remove

WAIT_SECONDS = 90
# How kubelet turns a pod away when the plugin has only just been replaced.
_TOO_EARLY = (f"OutOf{CHECK_RESOURCE}", "UnexpectedAdmissionError")
_READ_LOG = "Read the device plugin's log with `paictl service logs -p DIR -n drivers`."
_REPAIR = "If it is broken, reset it with `nvidia-smi -r`, or reboot. `dmesg | grep Xid` says more."


@dataclass(frozen=True)
class Proof:
    api: Api
    node: str
    progress: Progress
    abandoned: Event

    def of_nvidia_cards(self, shares: Sequence[Share], image: str) -> None:
        with self.progress.step(f"{self.node}: run nvidia-smi in a pod"):
            slots = _slots(self._await_offer(lambda node: _is_settled(node, shares)))
            faults = [
                Problem(f"Card {slot.index} is given to no job. {slot.fault}", _REPAIR, self.node)
                for slot in slots
                if slot.fault
            ]
            if len(faults) == len(slots):
                raise PaiError(*(replace(fault, fix=_READ_LOG) for fault in faults))
            seen = self._output_of(_pod(self.node, image))
            if missed := [slot for slot in slots if slot.healthy and slot.uuid not in seen]:
                cause = f"In a pod, nvidia-smi does not see card {missed[0].index}."
                raise PaiError(Problem(cause, _READ_LOG, self.node, seen))
        for fault in faults:
            self.progress.warn(fault)

    def of_amd_cards(self) -> None:
        with self.progress.step(f"{self.node}: wait for its cards"):
            self._await_offer(lambda node: _allocatable(node, AMD_RESOURCE) > 0)

    def _await_offer(self, is_made: Callable[[Manifest], bool]) -> Manifest:
        if is_made(node := self._follow(NODE, self.node, is_made)):
            return node
        cause = f"Its cards are not on offer after {WAIT_SECONDS} s."
        raise PaiError(Problem(cause, f"{_READ_LOG} {diagnosis.CHECK_MACHINES}", self.node))

    def _output_of(self, manifest: Manifest, retries: int = 5) -> str:
        if leftover := self.api.reload(manifest):
            remove(self.api, [leftover])
        pod = self.api.apply(manifest)
        try:
            pod = self._follow(POD, pod["metadata"]["name"], _is_over)
            if pod["status"]["phase"] == "Succeeded":
                return "\n".join(self.api.log(pod, "nvidia-smi", tail=100))
        finally:
            self.api.delete(pod)
        if retries and pod["status"].get("reason") in _TOO_EARLY and not self.abandoned.wait(3):
            return self._output_of(manifest, retries - 1)
        raise PaiError(Problem("nvidia-smi fails in a pod.", _READ_LOG, self.node, _evidence(pod)))

    def _follow(self, kind: Kind, name: str, is_done: Callable[[Manifest], bool]) -> Manifest:
        """The object as it is when it is done, or when the time is up."""
        deadline = time.monotonic() + WAIT_SECONDS
        while live := self.api.get(kind, name):
            if is_done(live) or time.monotonic() > deadline or self.abandoned.is_set():
                return live
            self.api.await_change(live, seconds=1)
        cause = f"{kind.name} {name} was removed while the cards were checked."
        raise PaiError(Problem(cause, "Run this again.", self.node))


def _is_over(pod: Manifest) -> bool:
    return pod["status"]["phase"] in ("Succeeded", "Failed") or bool(diagnosis.pod_fault(pod))


def _is_settled(node: Manifest, shares: Sequence[Share]) -> bool:
    """Whether the plugin has read the agents, and kubelet has passed on what it then offered."""
    slots, agents = _slots(node), {share.agent for share in shares}
    offered = Counter(slot.resource for slot in slots if slot.healthy and slot.resource)
    offered[CHECK_RESOURCE] = any(slot.healthy for slot in slots)
    has_read = all(slot.agent in (None, *agents) for slot in slots) and all(
        share.resource in node["status"]["capacity"] for share in shares
    )
    return bool(slots) and has_read and all(_allocatable(node, r) == n for r, n in offered.items())


def _slots(node: Manifest) -> list[Slot]:
    return read_slots(node["metadata"].get("annotations", {}))


def _allocatable(node: Manifest, resource: str) -> int:
    return int(node["status"]["allocatable"].get(resource, 0))


def _evidence(pod: Manifest) -> str:
    states = (
        state for each in diagnosis.container_statuses(pod) for state in each["state"].values()
    )
    return "\n".join(part["message"] for part in (pod["status"], *states) if "message" in part)


def _pod(node: str, image: str) -> Manifest:
    container = {
        "name": "nvidia-smi",
        "image": image,
        "imagePullPolicy": "Never",
        "command": ["nvidia-smi", "-L"],
        "resources": {"limits": {CHECK_RESOURCE: "1"}},
        "terminationMessagePolicy": "FallbackToLogsOnError",
    }
    spec = {
        "nodeName": node,
        "restartPolicy": "Never",
        "automountServiceAccountToken": False,
        "securityContext": {"seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [container],
    }
    labels = {SERVICE_LABEL: "drivers"}
    metadata = {"name": f"nvidia-smi-{node}", "namespace": NAMESPACE, "labels": labels}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}
