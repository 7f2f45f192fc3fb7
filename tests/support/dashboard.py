"""The real dashboard on loopback, with the rights that its service gives it, and things to show."""

import json
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from uuid import uuid4

import uvicorn

from pai_management.services import load_catalog
from pai_management.services.objects import apply_service
from pai_management.services.records import read_records
from pai_platform.dashboard.app import create_app
from pai_platform.kube.service_account import ServiceAccount
from pai_platform.settings import Settings
from tests.support.services import rendered, secret_files

NO_SUCH_IMAGE = 'Back-off pulling image "{0}": failed to resolve reference "{0}": not found'


@dataclass(frozen=True)
class _Account(ServiceAccount):
    token: str

    def headers(self):
        return {"Authorization": f"Bearer {self.token}"}


def start_service(plane, config, name):
    """As `service start` does, but that no pod comes of it. Returns its workloads."""
    service, record = load_catalog(config.folder)[name], read_records(plane.api)[name]
    return apply_service(plane.api, service, rendered(config, name), record).workloads


def install_dashboard(plane, config):
    """Returns those of its settings that paictl gives to the dashboard alone."""
    start_service(plane, config, "cluster-configuration")
    for workload in start_service(plane, config, "k8s-dashboard"):
        roll_out(plane, workload)
    files = secret_files(rendered(config, "k8s-dashboard"), "k8s-dashboard-settings")
    given = json.loads(files["settings.json"])
    return {key: given[key] for key in ("dashboard_key", "known_services")}


@contextmanager
def serving_dashboard(plane, values):
    settings = Settings.model_validate(values)
    app = create_app(settings, _Account(plane.address, plane.tls, plane.token_of("k8s-dashboard")))
    options = {"log_config": None, "proxy_headers": False, "timeout_graceful_shutdown": 1}
    server = uvicorn.Server(uvicorn.Config(app, **options))
    with socket.create_server(("127.0.0.1", settings.dashboard_port)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            yield f"http://127.0.0.1:{settings.dashboard_port}"
        finally:
            server.should_exit = True
            thread.join()


def add_node(plane, name, *, is_ready=True, is_master=False, gpus=0, kubelet=None, images=()):
    ready = {"type": "Ready", "status": "True"}
    if not is_ready:
        ready |= {"status": "Unknown", "message": "Kubelet stopped posting node status."}
    status = {
        "conditions": [ready, {"type": "DiskPressure", "status": "False"}],
        "allocatable": {"cpu": "16", "memory": "64Gi", "nvidia.com/gpu": str(gpus)},
        "addresses": [{"type": "InternalIP", "address": "192.0.2.7"}],
        "nodeInfo": {"kubeletVersion": "v1.34.3", "osImage": "Debian GNU/Linux 13"},
        "images": [{"names": [image], "sizeBytes": 300 * 2**20} for image in images],
    }
    if kubelet:
        status["addresses"].append({"type": "ExternalIP", "address": "127.0.0.1"})
        status["daemonEndpoints"] = kubelet
    labels = {"pai-master" if is_master else "pai-worker": "true"}
    node = {"metadata": {"name": name, "labels": labels}, "status": status}
    return plane.create("/api/v1/nodes", node)


def add_pod(plane, name, node, namespace="default", *, waiting=None, exit_code=None, **parts):
    """It runs, unless it is `waiting` for a reason or has exited. `parts` are its container's,
    but for `metadata`, `owner` (a kind) and `restarts`."""
    metadata, restarts = {**parts.pop("metadata", {}), "name": name}, parts.pop("restarts", 0)
    if kind := parts.pop("owner", None):
        owner = {"apiVersion": "v1", "kind": kind, "name": "maker", "uid": str(uuid4())}
        metadata["ownerReferences"] = [owner]
    container = {"name": "main", "image": "busybox:1.37", **parts}
    phase, state, last = "Running", {"running": {}}, {}
    if waiting:
        message = NO_SUCH_IMAGE.format(container["image"]) if "Image" in waiting else ""
        phase, state = "Pending", {"waiting": {"reason": waiting, "message": message}}
    if exit_code is not None:
        reason, phase = ("Error", "Failed") if exit_code else ("Completed", "Succeeded")
        state = {"terminated": {"exitCode": exit_code, "reason": reason}}
    if restarts:
        last = {"terminated": {"exitCode": 3, "containerID": "containerd://before"}}
    is_ready = "running" in state
    seen = {"state": state, "lastState": last, "ready": is_ready, "restartCount": restarts}
    status = {
        "phase": phase,
        "conditions": [{"type": "Ready", "status": str(is_ready)}],
        "containerStatuses": [{"name": container["name"], "image": container["image"], **seen}],
    }
    security = {"seccompProfile": {"type": "RuntimeDefault"}}
    spec = {"nodeName": node, "containers": [container], "securityContext": security}
    pod = {"metadata": metadata, "spec": spec, "status": status}
    return plane.create(f"/api/v1/namespaces/{namespace}/pods", pod)


def add_task(plane, job, node, index=0, gpus=0, **parts):
    user, name = job.split("~")
    metadata = {"annotations": {"pai/user": user, "pai/job-name": name}}
    limits = {"cpu": "4", "memory": "16Gi", "nvidia.com/gpu": str(gpus)}
    parts = {"metadata": metadata, "resources": {"limits": limits}, **parts}
    return add_pod(plane, f"{name}-{index}", node, "pai-jobs", **parts)


def add_pod_of(plane, workload, node, **parts):
    metadata, template = workload["metadata"], workload["spec"]["template"]
    parts = {"metadata": template["metadata"], "owner": workload["kind"], **parts}
    return add_pod(plane, f"{metadata['name']}-{node}", node, metadata["namespace"], **parts)


def add_event(plane, subject, reason, message, kind="Warning"):
    about = subject["metadata"]
    namespace = about.get("namespace", "")
    event = {
        "metadata": {"generateName": "event-"},
        "involvedObject": {
            "kind": subject["kind"],
            "name": about["name"],
            "uid": about["uid"],
            "namespace": namespace,
        },
        "type": kind,
        "reason": reason,
        "message": message,
        "lastTimestamp": f"{datetime.now(UTC):%FT%TZ}",
    }
    plane.create(f"/api/v1/namespaces/{namespace or 'default'}/events", event)


def roll_out(plane, workload, ready=1, wanted=1):
    about = workload["metadata"]
    status = {"observedGeneration": about["generation"]}
    if workload["kind"] == "DaemonSet":
        status |= dict.fromkeys(("desiredNumberScheduled", "updatedNumberScheduled"), wanted)
        status |= dict.fromkeys(("numberReady", "numberAvailable"), ready)
    else:
        status |= dict.fromkeys(("replicas", "updatedReplicas"), wanted)
        status |= dict.fromkeys(("readyReplicas", "availableReplicas"), ready)
    kinds = f"{workload['kind'].lower()}s"
    plane.set_status(
        f"/apis/apps/v1/namespaces/{about['namespace']}/{kinds}/{about['name']}", status
    )


def add_fleet(plane, config, machines=1000):
    """On each machine a service's pod and two tasks, of jobs that span four machines."""
    [firewall] = start_service(plane, config, "job-firewall")
    roll_out(plane, firewall, machines, machines)
    images = [f"pai.internal/team/image-{number}:latest" for number in range(20)]

    def add_machine(number):
        node = f"gpu-{number:04}"
        add_node(plane, node, is_ready=number % 97 != 50, gpus=8, images=images)
        add_pod_of(plane, firewall, node)
        for job in ("ada~train", "lin~tune"):
            gpus = number // 4 * 7 % 5
            task = add_task(plane, f"{job}-{number // 4}", node, number % 4, gpus)
        add_event(plane, task, "Started", "Started container main", "Normal")

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(add_machine, range(machines)))
