"""Pulling an image ahead of the jobs. A pod does it, so mirrors and logins apply as for a job."""

import time
from functools import partial
from uuid import uuid4

from pai_formats.health import diagnosis
from pai_formats.health.diagnosis import Fault
from pai_formats.images import ImageName, advice_on_missing
from pai_formats.problems import PaiError, Problem
from pai_management.config import Machine
from pai_management.images.machines import workers_of
from pai_management.progress import Progress
from pai_management.remote import for_each
from pai_management.services import Cluster
from pai_management.services.api import EVENT, NODE, Api
from pai_management.services.manifests import JOBS_NAMESPACE, Manifest


def prepull(cluster: Cluster, name: ImageName, progress: Progress) -> None:
    made: dict[Machine, Manifest] = {}
    try:
        for machine in workers_of(cluster):
            made[machine] = cluster.api.apply(_pod(name, machine))
        for_each(list(made.items()), partial(_await_pull, cluster.api, name, progress))
    finally:
        for pod in made.values():
            cluster.api.delete(pod)


def _pod(name: ImageName, machine: Machine) -> Manifest:
    # No image has this program, so nothing of the image ever runs.
    container = {"name": "pull", "image": str(name), "command": ["/paictl-only-pulls"]}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": f"prepull-{uuid4().hex[:12]}", "namespace": JOBS_NAMESPACE},
        "spec": {
            "nodeName": machine.node_name,
            "containers": [container | {"imagePullPolicy": "Always"}],
            "imagePullSecrets": [{"name": "pai-registry-logins"}],
            "restartPolicy": "Never",
            "automountServiceAccountToken": False,
            "terminationGracePeriodSeconds": 0,
        },
    }


def _await_pull(
    api: Api, name: ImageName, progress: Progress, task: tuple[Machine, Manifest]
) -> None:
    """With no deadline: containerd ends a pull that has stopped making progress."""
    machine, pod = task
    started = time.monotonic()
    with progress.step(f"{machine.hostname}: pull {name}"):
        while not any(map(_has_its_image, diagnosis.container_statuses(pod))):
            is_late = time.monotonic() - started > diagnosis.PATIENCE_SECONDS
            fault = _failure(pod, name) or (is_late and _hindrance(api, machine, pod))
            # kubelet's first try may come before it is allowed to read the pod's logins.
            if fault and (is_late or "anonymous token" not in fault.detail):
                raise PaiError(Problem(fault.cause, fault.fix, machine.hostname, fault.detail))
            api.await_change(pod, seconds=5)
            if not (pod := api.reload(pod) or {}):
                raise PaiError(Problem("The pull was ended.", "Run it again.", machine.hostname))


def _has_its_image(status: Manifest) -> bool:
    reason = status["state"].get("waiting", {}).get("reason")
    return bool(status["imageID"]) or reason in diagnosis.SETUP_REASONS


def _failure(pod: Manifest, name: ImageName) -> Fault | None:
    for status in diagnosis.container_statuses(pod):
        waiting = status["state"].get("waiting", {})
        if waiting.get("reason", "ContainerCreating") != "ContainerCreating":
            advice = advice_on_missing(str(name))
            return Fault(f"{name} cannot be pulled.", advice, waiting.get("message", ""))
    return diagnosis.pod_fault(pod)


def _hindrance(api: Api, machine: Machine, pod: Manifest) -> Fault | None:
    node = api.get(NODE, machine.node_name)
    if not node or not diagnosis.is_pod_ready(node):
        return Fault("The machine is not ready.", diagnosis.CHECK_MACHINES)
    fields = f"involvedObject.uid={pod['metadata']['uid']}"
    return diagnosis.event_fault(pod, api.find(EVENT, fields=fields, namespace=JOBS_NAMESPACE))
