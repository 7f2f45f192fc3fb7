"""The parts of Kubernetes' pods and nodes that the controller looks at."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import reduce

from pai_formats.agents import Drain, read_drains
from pai_formats.gpus import AGENT_RESOURCE_PREFIX, AMD_RESOURCE, NVIDIA_RESOURCE, Slot, read_slots
from pai_platform.jobs.controller.storage_views import StorageView, read_storage_view
from pai_platform.jobs.manifests import JOB_LABEL, Manifest
from pai_platform.kube.quantities import quantity
from pai_platform.scheduler import Resources

GPU_RESOURCES = (NVIDIA_RESOURCE, AMD_RESOURCE)


@dataclass(frozen=True, slots=True)
class Cause:
    reason: str
    message: str


@dataclass(frozen=True, slots=True)
class Exit:
    code: int
    cause: Cause
    at: datetime | None


@dataclass(frozen=True, slots=True)
class Pod:
    name: str
    namespace: str
    uid: str
    job_key: str | None
    """None for a pod that is no task."""
    app: str
    """The workload that it belongs to, for a pod that is no task."""
    node: str | None
    address: str | None
    requests: Resources
    is_over: bool
    """Nothing of it runs any more, or ever will."""
    is_running: bool
    is_ready: bool
    restarted_at: datetime | None
    """When its container began, if that is not its first."""
    deleted_at: datetime | None
    """When the grace period of its deletion ends."""
    exit: Exit | None
    waiting: Cause | None
    """What holds up its binding or its container."""
    verdict: Cause | None
    """Why Kubernetes itself refused or ended it."""
    storage: StorageView = field(default_factory=StorageView)


@dataclass(frozen=True, slots=True)
class Node:
    name: str
    is_worker: bool
    machine_type: str
    gpu_type: str
    gpu_resource: str
    allocatable: Resources
    is_ready: bool
    boot_id: str
    barred: str
    """What keeps new pods off it although it is ready."""
    address: str
    agents_gpus: Mapping[str, int]
    """By resource: the healthy cards of agents that have only some of the machine's."""
    cards: tuple[Slot, ...]
    drains: Mapping[str, Drain]
    """By agent."""


def read_pod(manifest: Manifest, job_namespace: str) -> Pod:
    metadata, spec, status = manifest["metadata"], manifest["spec"], manifest.get("status", {})
    is_task = metadata["namespace"] == job_namespace
    labels, container = metadata.get("labels", {}), (status.get("containerStatuses") or [{}])[0]
    state = container.get("state", {})
    started_at = _time(state.get("running", {}).get("startedAt"))
    conditions = {condition["type"]: condition for condition in status.get("conditions", ())}
    unbound = conditions.get("PodScheduled", {})
    disruption = conditions.get("DisruptionTarget", {})
    ended = state.get("terminated")
    return Pod(
        name=metadata["name"],
        namespace=metadata["namespace"],
        uid=metadata["uid"],
        job_key=labels.get(JOB_LABEL) if is_task else None,
        app=labels.get("app") or labels.get("k8s-app") or metadata["name"],
        node=spec.get("nodeName"),
        address=status.get("podIP"),
        requests=_requests(spec),
        is_over=status.get("phase") in ("Succeeded", "Failed"),
        is_running="running" in state,
        is_ready=conditions.get("Ready", {}).get("status") == "True",
        restarted_at=started_at if container.get("restartCount") else None,
        deleted_at=_time(metadata.get("deletionTimestamp")),
        exit=Exit(ended["exitCode"], _words(ended), _time(ended.get("finishedAt")))
        if ended
        else None,
        waiting=_cause(unbound if unbound.get("status") == "False" else state.get("waiting", {})),
        verdict=_cause(status) or _cause(disruption if disruption.get("status") == "True" else {}),
        storage=read_storage_view(manifest, is_task=is_task),
    )


def read_node(manifest: Manifest) -> Node:
    labels, spec = manifest["metadata"].get("labels", {}), manifest.get("spec", {})
    status = manifest.get("status", {})
    allocatable = status.get("allocatable", {})
    annotations = manifest["metadata"].get("annotations", {})
    addresses = (a["address"] for a in status.get("addresses", ()) if a["type"] == "InternalIP")
    taints = [t["key"] for t in spec.get("taints", ()) if t["effect"] != "PreferNoSchedule"]
    barred = "cordoned" if spec.get("unschedulable") else f"tainted {taints[0]}" if taints else ""
    return Node(
        name=manifest["metadata"]["name"],
        is_worker=labels.get("pai-worker") == "true",
        machine_type=labels.get("pai/machine-type", ""),
        gpu_type=labels.get("pai/gpu-type", ""),
        gpu_resource=max(GPU_RESOURCES, key=lambda name: quantity(allocatable, name)),
        allocatable=_resources(allocatable),
        is_ready=any(
            (condition["type"], condition["status"]) == ("Ready", "True")
            for condition in status.get("conditions", ())
        ),
        boot_id=status.get("nodeInfo", {}).get("bootID", ""),
        barred=barred,
        address=next(addresses, ""),
        agents_gpus={
            name: int(quantity(allocatable, name))
            for name in allocatable
            if name.startswith(AGENT_RESOURCE_PREFIX)
        },
        cards=tuple(read_slots(annotations)),
        drains=read_drains(annotations),
    )


def _requests(spec: Manifest) -> Resources:
    """As kube-scheduler counts: init containers run one at a time, before the others."""
    starters = spec.get("initContainers", ())
    sidecars = [container for container in starters if container.get("restartPolicy") == "Always"]
    lasting = reduce(Resources.plus, map(_wants, spec["containers"] + sidecars), Resources(pods=1))
    return Resources(*map(max, zip(lasting, *map(_wants, starters), strict=True)))


def _wants(container: Manifest) -> Resources:
    return _resources(container.get("resources", {}).get("requests", {}))


def _resources(amounts: Mapping[str, str]) -> Resources:
    return Resources(
        gpus=int(sum(quantity(amounts, name) for name in GPU_RESOURCES)),
        cpu_millis=int(quantity(amounts, "cpu") * 1000),
        memory_mib=int(quantity(amounts, "memory") / 2**20),
        pods=int(quantity(amounts, "pods")),
    )


def _cause(status: Manifest) -> Cause | None:
    return _words(status) if status.get("reason") else None


def _words(status: Manifest) -> Cause:
    # A task writes its own termination message, and PostgreSQL cannot store a NUL.
    return Cause(status.get("reason", ""), status.get("message", "")[:2000].replace("\0", ""))


def _time(text: str | None) -> datetime | None:
    return datetime.fromisoformat(text) if text else None
