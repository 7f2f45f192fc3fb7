"""The pods and Secrets that an attempt is made of, and the files that the wrapper reads."""

import json
import shlex
from base64 import b64encode
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any
from uuid import uuid4

from pai_formats.agents import AGENT_ANNOTATION
from pai_formats.images import is_in_cluster_registry
from pai_formats.jobs import Job, JobSecrets
from pai_platform.jobs import policy, variables
from pai_platform.jobs.spark import make_driver
from pai_platform.jobs.task_tokens import task_token
from pai_platform.jobs.tasks import Task, attempt_name, pod_name
from pai_platform.jobs.trial_kit import kit_exports, kit_files
from pai_platform.jobs.variables import Peer
from pai_platform.settings import Settings

Manifest = dict[str, Any]

JOB_LABEL = "pai/job"
ATTEMPT_LABEL = "pai/attempt"
GIVEN_UP_LABEL = "pai/given-up"
CONTAINER = "task"

ROOT = "/pai"
BUSYBOX = f"{ROOT}/runtime/busybox"
WORK = f"{ROOT}/work"
CODE_FILE = "code.tar.gz"
PEERS_FILE = "peers.sh"
PREEMPTION_FILE = "preempted"

_DISK = "ephemeral-storage"
# Stands for the pod's address, which only kubelet can fill in. No job file can guess this text.
_OWN_ADDRESS = uuid4().hex


@dataclass(frozen=True)
class AttemptPlan:
    job: Job
    key: str
    user: str
    pool: str
    number: int
    settings: Settings

    @property
    def has_peers(self) -> bool:
        return self.job.gang and self.job.task_count > 1

    @property
    def arrivals(self) -> list[str]:
        """What the wrapper waits for. A lone task with no code starts without the controller."""
        return [CODE_FILE] * bool(self.job.code_sha256) + [PEERS_FILE] * self.has_peers

    @property
    def name(self) -> str:
        return attempt_name(self.key, self.number)

    @property
    def labels(self) -> dict[str, str]:
        return {JOB_LABEL: self.key, ATTEMPT_LABEL: str(self.number)}


def secret_manifests(plan: AttemptPlan, secrets: JobSecrets) -> list[Manifest]:
    environment = variables.user_variables(plan.job)
    environment["PAI_TASK_TOKEN"] = task_token(plan.settings, plan.key, plan.number)
    script = exports(environment)
    contents: dict[str, str | bytes] = {"wrapper.sh": _wrapper()}
    if plan.job.trial:
        script += kit_exports(f"{ROOT}/task", plan.settings)
        contents |= kit_files(plan.job.trial, secrets, plan.settings)
    contents["environment.sh"] = script
    for position, role in enumerate(plan.job.roles):
        contents[f"command-{position}"] = secrets.reveal(role.script)
    manifests = [_secret(plan, plan.name, "Opaque", contents)]
    if secrets.registry_logins:
        logins = {
            login.registry: {"username": login.username, "password": login.password}
            for login in secrets.registry_logins
        }
        contents = {".dockerconfigjson": json.dumps({"auths": logins})}
        kind = "kubernetes.io/dockerconfigjson"
        manifests.append(_secret(plan, f"{plan.name}-registry", kind, contents))
    return manifests


def pod_manifest(
    plan: AttemptPlan,
    task: Task,
    *,
    retry: int,
    node: str,
    ports: Mapping[str, Sequence[int]],
    gpu_resource: str,
    has_registry_login: bool,
    agent: str | None = None,
) -> Manifest:
    name = pod_name(plan.key, plan.number, task.rank, retry)
    command = f"command-{plan.job.roles.index(task.role)}"
    is_own_image = has_registry_login or is_in_cluster_registry(task.role.image)
    logins = [f"{plan.name}-registry"] * has_registry_login + ["pai-registry-logins"]
    container = {
        "name": CONTAINER,
        "image": task.role.image,
        # A tag in one's own registry is pushed again and again. Other images may be unpullable.
        "imagePullPolicy": "Always" if is_own_image or task.role.always_pull else "IfNotPresent",
        "command": [BUSYBOX, "sh", f"{ROOT}/task/wrapper.sh", ROOT, command, *plan.arrivals],
        "env": _environment(plan, Peer(task, _OWN_ADDRESS, ports), name),
        "resources": _resources(plan, task, gpu_resource),
        # Raw sockets could forge the addresses that the machines' firewalls go by.
        "securityContext": {"capabilities": {"drop": ["NET_RAW"]}},
        "volumeMounts": [
            {"name": "runtime", "mountPath": f"{ROOT}/runtime", "readOnly": True},
            {"name": "task", "mountPath": f"{ROOT}/task", "readOnly": True},
            {"name": "work", "mountPath": WORK},
            {"name": "shared-memory", "mountPath": "/dev/shm"},
        ],
    }
    this_node = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node]}]}
    pinned = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [this_node]}}
    shared_memory = {"medium": "Memory", "sizeLimit": f"{variables.shared_memory_mib(task.role)}Mi"}
    spec = {
        "containers": [container],
        "restartPolicy": "Never",
        "affinity": {"nodeAffinity": pinned},
        # The controller decides when a machine is lost, and then moves the whole gang.
        "tolerations": [
            {"key": f"node.kubernetes.io/{state}", "operator": "Exists", "effect": "NoExecute"}
            for state in ("not-ready", "unreachable")
        ],
        "priorityClassName": "pai-job",
        "terminationGracePeriodSeconds": plan.settings.job_timeouts.stop_grace_seconds,
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "hostNetwork": plan.job.host_network,
        "dnsPolicy": "ClusterFirstWithHostNet" if plan.job.host_network else "ClusterFirst",
        "securityContext": {"seccompProfile": {"type": "RuntimeDefault"}},
        "imagePullSecrets": [{"name": secret} for secret in logins],
        "volumes": [
            {
                "name": "runtime",
                "persistentVolumeClaim": {"claimName": "pai-runtime", "readOnly": True},
            },
            {"name": "task", "secret": {"secretName": plan.name, "defaultMode": 0o444}},
            {"name": "work", "emptyDir": {}},
            {"name": "shared-memory", "emptyDir": shared_memory},
        ],
    }
    annotations = {"pai/user": plan.user, "pai/job-name": plan.job.name, "pai/task": str(task)}
    annotations[AGENT_ANNOTATION] = agent or node
    metadata = {"name": name, "labels": plan.labels, "annotations": annotations}
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}
    if plan.job.spark:
        make_driver(pod)
    return pod


def shared_peers_script(job: Job, peers: Sequence[Peer]) -> str:
    """The part of `PEERS_FILE` that is the same for every task."""
    hosts = shlex.quote("\n".join(f"{peer.address} {peer.task}" for peer in peers if peer.address))
    return (
        f"{exports(variables.peer_variables(job, peers))}"
        f'echo {hosts} >"$work/hosts"\n'
        # In a pod this file is kubelet's copy, which only root may write.
        'if [ -n "${KUBERNETES_SERVICE_HOST-}" ] && [ -w /etc/hosts ]; then\n'
        '    "$busybox" cat "$work/hosts" >>/etc/hosts\n'
        "fi\n"
    )


def exports(environment: Mapping[str, str]) -> str:
    return "".join(f"export {shlex.quote(f'{k}={v}')}\n" for k, v in environment.items())


def _environment(plan: AttemptPlan, me: Peer, pod: str) -> list[Manifest]:
    values = variables.own_variables(plan.job, plan.user, me, pod) | {
        "PAI_ATTEMPT": str(plan.number),
        "PAI_MASTER": plan.settings.api_url,
        "PAI_PREEMPTION_FILE": f"{WORK}/{PREEMPTION_FILE}",
        "PYTHONUNBUFFERED": "1",
    }
    if not plan.has_peers:
        values |= variables.peer_variables(plan.job, [me]) | variables.framework_variables(me, [me])
    if plan.job.interactive:
        values["PAI_INTERACTIVE"] = plan.job.interactive
    if not me.task.role.resources.gpus:
        values["NVIDIA_VISIBLE_DEVICES"] = "none"  # CUDA images say `all`.
    address = "PAI_CONTAINER_HOST_IP"
    del values[address]
    # Kubernetes expands $(NAME) in values, and reads $$ as a plain $.
    return [
        {"name": address, "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}},
        {"name": "PAI_MACHINE", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}},
        *(
            {"name": name, "value": value.replace("$", "$$").replace(_OWN_ADDRESS, f"$({address})")}
            for name, value in values.items()
        ),
    ]


def _resources(plan: AttemptPlan, task: Task, gpu_resource: str) -> Manifest:
    size = task.role.resources
    limits = {"cpu": str(size.cpus), "memory": f"{size.memory_mib}Mi"}
    if size.gpus:
        limits[gpu_resource] = str(size.gpus)
    pool = policy.pools(plan.settings).get(plan.pool)
    if task.role.rdma and pool and pool.rdma_resource:
        limits[pool.rdma_resource] = "1"
    if pool and pool.task_disk_limit_mib:
        limits[_DISK] = f"{pool.task_disk_limit_mib}Mi"
        # Unless told otherwise, Kubernetes would reserve it all, and turn away tasks that fit.
        return {"limits": limits, "requests": {_DISK: "0"}}
    return {"limits": limits}


def _secret(
    plan: AttemptPlan, name: str, kind: str, contents: Mapping[str, str | bytes]
) -> Manifest:
    data = {key: text.encode() if isinstance(text, str) else text for key, text in contents.items()}
    return {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": name, "labels": plan.labels},
        "type": kind,
        "immutable": True,
        "data": {key: b64encode(content).decode() for key, content in data.items()},
    }


@cache
def _wrapper() -> str:
    return files(__package__).joinpath("wrapper.sh").read_text()
