"""The end of the `drivers` service: a machine's cards are on offer, and a pod can use them."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace

from pai_formats.gpus import AMD_RESOURCE, CHECK_RESOURCE, Share, Slot, read_slots
from pai_formats.problems import PaiError, Problem
from pai_management.progress import Progress
from pai_management.services import diagnosis
from pai_management.services.api import NODE, Api
from pai_management.services.manifests import NAMESPACE, SERVICE_LABEL, Manifest
from pai_management.services.objects import remove

WAIT_SECONDS = 90
_READ_LOG = "Read the device plugin's log with `paictl service logs -p DIR -n drivers`."
_REPAIR = "Reset it with `nvidia-smi -r`, or reboot. `dmesg | grep Xid` there says what happened."


def prove_nvidia_cards(
    api: Api, name: str, shares: Sequence[Share], image: str, progress: Progress
) -> None:
    with progress.step(f"{name}: run nvidia-smi in a pod"):
        slots = _slots(_await_node(api, name, lambda node: _is_settled(node, shares)))
        faults = [
            Problem(f"Card {slot.index} is given to no job. {slot.fault}", _REPAIR, name)
            for slot in slots
            if slot.fault
        ]
        if len(faults) == len(slots):
            raise PaiError(*(replace(fault, fix=f"{fault.fix} {_READ_LOG}") for fault in faults))
        seen = _run_pod(api, _pod(name, image))
        if missed := [slot for slot in slots if slot.healthy and slot.uuid not in seen]:
            cause = f"In a pod, nvidia-smi does not see card {missed[0].index}."
            raise PaiError(Problem(cause, _READ_LOG, name, seen))
    for fault in faults:
        progress.warn(fault)


def prove_amd_cards(api: Api, name: str, progress: Progress) -> None:
    with progress.step(f"{name}: wait for its cards"):
        _await_node(api, name, lambda node: _allocatable(node, AMD_RESOURCE) > 0)


def _await_node(api: Api, name: str, is_done: Callable[[Manifest], bool]) -> Manifest:
    deadline = time.monotonic() + WAIT_SECONDS
    while (node := api.get(NODE, name)) and time.monotonic() < deadline:
        if is_done(node):
            return node
        api.await_change(node, seconds=1)
    cause = f"Its cards are not on offer after {WAIT_SECONDS} s."
    raise PaiError(Problem(cause, f"{_READ_LOG} {diagnosis.CHECK_MACHINES}", name))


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


def _run_pod(api: Api, manifest: Manifest) -> str:
    """Returns its output."""
    if leftover := api.reload(manifest):
        remove(api, [leftover])
    pod, deadline = api.apply(manifest), time.monotonic() + WAIT_SECONDS
    try:
        while pod["status"]["phase"] not in ("Succeeded", "Failed"):
            if diagnosis.pod_fault(pod) or time.monotonic() > deadline:
                break
            api.await_change(pod, seconds=1)
            pod = api.reload(pod) or pod
        if pod["status"]["phase"] != "Succeeded":
            where = manifest["spec"]["nodeName"]
            raise PaiError(Problem("nvidia-smi fails in a pod.", _READ_LOG, where, _evidence(pod)))
        return "\n".join(api.log(pod, "nvidia-smi", tail=100))
    finally:
        api.delete(pod)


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
