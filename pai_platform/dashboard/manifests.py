"""From Kubernetes' objects to the dashboard's views.

No variable's value, command or annotation is shown: any of them may hold a secret.
"""

import sys
from collections.abc import Mapping
from datetime import datetime

from pai_formats.gpus import AGENT_RESOURCE_PREFIX, AMD_RESOURCE, NVIDIA_RESOURCE
from pai_formats.health import diagnosis
from pai_formats.health.objects import SERVICE_LABEL, Manifest, pod_template
from pai_platform.dashboard.views import Amounts, Container, Event, Health, Node, Pod, Workload
from pai_platform.kube.quantities import quantity

CONTROL_PLANE = "node-role.kubernetes.io/control-plane"


def read_node(manifest: Manifest) -> Node:
    metadata, status = manifest["metadata"], manifest.get("status", {})
    labels, conditions = metadata.get("labels", {}), status.get("conditions", ())
    addresses = (a["address"] for a in status.get("addresses", ()) if a["type"] == "InternalIP")
    return Node(
        name=metadata["name"],
        address=next(addresses, ""),
        is_ready=diagnosis.is_pod_ready(manifest),
        is_cordoned=bool(manifest.get("spec", {}).get("unschedulable")),
        is_worker=labels.get("pai-worker") == "true",
        holds_platform=labels.get("pai-master") == "true" or CONTROL_PLANE in labels,
        troubles=tuple(
            (condition["type"], condition.get("message", ""))
            for condition in conditions
            if (condition["type"] == "Ready") != (condition["status"] == "True")
        ),
        allocatable=amounts(status.get("allocatable", {})),
        version=status.get("nodeInfo", {}).get("kubeletVersion", ""),
        images={
            sys.intern(name): image.get("sizeBytes", 0)
            for image in status.get("images", ())
            for name in _tags_or_digest(image.get("names") or ())
        },
        created_at=_created_at(manifest),
    )


def read_pod(manifest: Manifest, job_namespace: str) -> Pod:
    manifest = manifest | {"kind": "Pod"}  # The items of a list lack it.
    metadata, spec, status = manifest["metadata"], manifest["spec"], manifest["status"]
    service = metadata.get("labels", {}).get(SERVICE_LABEL, "")
    said = metadata.get("annotations", {}) if metadata["namespace"] == job_namespace else {}
    owners = ((o["kind"], o["name"]) for o in metadata.get("ownerReferences", ()))
    is_over = status.get("phase") in ("Succeeded", "Failed")
    is_ending, is_ready = "deletionTimestamp" in metadata, diagnosis.is_pod_ready(manifest)
    containers = _containers(manifest)
    # The diagnosis is of what should run for good. Anything else may simply end.
    fault = None if is_ending or (is_over and not service) else diagnosis.pod_fault(manifest)

    health = Health.OK if is_ready and not is_ending else Health.WARNING
    if fault or status.get("phase") == "Failed":
        health = Health.DOWN
    elif is_over:
        health = Health.OFF
    held_up = (c.status for c in containers if c.health is Health.DOWN)
    word = status.get("reason") or next(held_up, "") or status.get("phase", "Pending")
    requests = Amounts()
    for container in spec["containers"]:
        requests = requests.plus(amounts(container.get("resources", {}).get("requests", {})))
    outline = {"kind": "Pod", "metadata": _outline(metadata), "status": status}
    return Pod(
        namespace=metadata["namespace"],
        name=metadata["name"],
        uid=metadata["uid"],
        node=spec.get("nodeName", ""),
        status="Terminating"
        if is_ending
        else "NotReady"
        if word == "Running" and not is_ready
        else word,
        health=health,
        is_over=is_over,
        is_ending=is_ending,
        containers=containers,
        requests=requests,
        owner=next(owners, ("", "")),
        service=service,
        job=f"{said.get('pai/user')}~{said['pai/job-name']}" if "pai/job-name" in said else "",
        fault=fault,
        unready=outline | {"spec": {"nodeName": spec.get("nodeName")}}
        if service and not is_ready
        else None,
        created_at=_created_at(manifest),
    )


def read_workload(manifest: Manifest, kind: str) -> Workload:
    manifest = manifest | {"kind": kind}
    metadata, template = manifest["metadata"], pod_template(manifest)
    ready, wanted = diagnosis.ready_count(manifest)
    health = Health.OK if diagnosis.is_ready(manifest) else Health.WARNING
    if health is Health.WARNING and not ready and not manifest["status"].get("active"):
        health = Health.DOWN
    bare = {"template": {"metadata": _outline(template.get("metadata", {}))}}
    spec = manifest["spec"] | bare | {"jobTemplate": {"spec": bare}}
    is_applied = not metadata.get("ownerReferences")
    return Workload(
        kind=kind,
        namespace=metadata["namespace"],
        name=metadata["name"],
        ready=ready,
        wanted=wanted,
        health=health,
        images=tuple(dict.fromkeys(c.get("image", "") for c in template["spec"]["containers"])),
        service=metadata.get("labels", {}).get(SERVICE_LABEL, "") if is_applied else "",
        outline=manifest | {"metadata": _outline(metadata), "spec": spec},
        created_at=_created_at(manifest),
    )


def read_event(manifest: Manifest) -> Event:
    metadata, subject = manifest["metadata"], manifest["involvedObject"]
    series = manifest.get("series") or {}
    at = series.get("lastObservedTime") or manifest.get("lastTimestamp")
    return Event(
        namespace=subject.get("namespace", ""),
        kind=subject.get("kind", ""),
        name=subject.get("name", ""),
        uid=subject.get("uid", ""),
        is_warning=manifest.get("type") == "Warning",
        reason=manifest.get("reason", ""),
        message=manifest.get("message", "")[:2000],
        count=series.get("count") or manifest.get("count") or 1,
        at=datetime.fromisoformat(at) if at else _created_at(manifest),
        version=int(metadata["resourceVersion"]),
    )


def amounts(listed: Mapping[str, str]) -> Amounts:
    cards = (
        name
        for name in listed
        if name in (NVIDIA_RESOURCE, AMD_RESOURCE) or name.startswith(AGENT_RESOURCE_PREFIX)
    )
    gpus = sum(quantity(listed, name) for name in cards)
    return Amounts(float(quantity(listed, "cpu")), float(quantity(listed, "memory")), float(gpus))


def _containers(pod: Manifest) -> tuple[Container, ...]:
    statuses = {status["name"]: status for status in diagnosis.container_statuses(pod)}
    return tuple(
        _container(container, statuses.get(container["name"], {}), is_init=key != "containers")
        for key in ("initContainers", "containers")
        for container in pod["spec"].get(key, ())
    )


def _container(spec: Manifest, status: Manifest, is_init: bool) -> Container:
    state = status.get("state", {})
    if "running" in state:
        word, health = "Running", Health.OK if status["ready"] else Health.WARNING
    elif ended := state.get("terminated"):
        word = ended.get("reason", "Terminated")
        health = Health.DOWN if ended["exitCode"] else Health.OFF
    else:
        word = state.get("waiting", {}).get("reason", "Pending")
        is_on_its_way = word in ("Pending", "ContainerCreating", "PodInitializing")
        health = Health.WARNING if is_on_its_way else Health.DOWN
    return Container(
        name=spec["name"],
        image=sys.intern(spec.get("image", "")),
        status=word,
        health=health,
        restarts=status.get("restartCount", 0),
        is_init=is_init,
        has_log=bool(status.get("lastState") or state.keys() - {"waiting"}),
    )


def _tags_or_digest(names: list[str] | tuple[()]) -> list[str]:
    return [name for name in names if "sha256:" not in name] or list(names[:1])


def _outline(metadata: Manifest) -> Manifest:
    return {key: value for key, value in metadata.items() if key != "managedFields"}


def _created_at(manifest: Manifest) -> datetime:
    return datetime.fromisoformat(manifest["metadata"]["creationTimestamp"])
