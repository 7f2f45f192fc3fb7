"""Keeping jobs off whole machines, and moving those that they have."""

import shlex
import time
from collections import defaultdict
from collections.abc import Collection, Mapping

from pai_formats.agents import AGENT_ANNOTATION, DRAIN_PREFIX, Drain, read_drains
from pai_formats.health.diagnosis import is_pod_ready as is_ready
from pai_formats.problems import PaiError, Problem
from pai_management.agents.draining import (
    LOOK_EVERY_SECONDS,
    ready_nodes,
    unfinished_tasks,
)
from pai_management.cluster.changes import Run
from pai_management.cluster.shell import KUBERNETES_ENVIRONMENT
from pai_management.machine_paths import KUBECTL
from pai_management.progress import Progress
from pai_management.remote.masters import answering_master
from pai_management.services import Cluster
from pai_management.services.api import NODE, POD, Api
from pai_management.services.manifests import JOBS_NAMESPACE, Manifest

DEFAULT_WAIT_SECONDS = 600

_OWNER = "paictl-drain"
# Beyond the warning that a pool gives its jobs.
_PATIENCE_SECONDS = 300


def drain(
    cluster: Cluster,
    names: Collection[str],
    progress: Progress,
    wait_seconds: float = DEFAULT_WAIT_SECONDS,
    owner: str = _OWNER,
) -> None:
    """Jobs that have not ended after `wait_seconds` go back to the queue, and use no retry."""
    nodes = [node for name in names if (node := cluster.api.get(NODE, name))]
    for node in nodes:
        # The platform's own pods can run nowhere else, so its master must stay open to them.
        if _holds_platform(node):
            mark(cluster, [_name(node)], Drain.FINISH, owner)
        else:
            _cordon(cluster.api, _name(node), {"unschedulable": True}, owner)
    if not (answering := [node for node in nodes if is_ready(node)]):
        return
    with progress.step(f"Drain {', '.join(map(_name, answering))}"):
        if jobs := _await_jobs(cluster.api, names, wait_seconds, progress):
            progress.note(f"Moving {', '.join(jobs)}.")
            _requeue(cluster, nodes, owner)
        for node in nodes:
            mark(cluster, [_name(node)], Drain.FINISH if _holds_platform(node) else None, owner)
        if workers := [_name(node) for node in answering if not _holds_platform(node)]:
            master = answering_master(cluster.config, cluster.fleet)
            _eviction(workers).apply(cluster.fleet[master.login], progress)


def uncordon(cluster: Cluster, names: Collection[str]) -> None:
    mark(cluster, names, None, _OWNER)
    for name in names:
        if cluster.api.get(NODE, name):
            cluster.api.patch(NODE, name, {"spec": {"unschedulable": None}})


def lift_drain(cluster: Cluster, names: Collection[str], owner: str) -> None:
    """Undoes this owner's `drain`. A node that somebody else has drained too stays so."""
    mark(cluster, names, None, owner)
    for name in names:
        if cluster.api.get(NODE, name):
            _cordon(cluster.api, name, {}, owner)


def mark(cluster: Cluster, names: Collection[str], how: Drain | None, owner: str) -> None:
    """Tells the scheduler to keep tasks off these nodes. None lifts this owner's mark alone."""
    for name in names:
        if not cluster.api.get(NODE, name):
            continue  # Applying would make it.
        marks = {DRAIN_PREFIX + agent: how for agent in _agents_on(cluster, name)} if how else {}
        metadata = {"name": name, "annotations": marks}
        cluster.api.apply({"apiVersion": "v1", "kind": "Node", "metadata": metadata}, owner)


def drained_nodes(api: Api) -> set[str]:
    def is_drained(node: Manifest) -> bool:
        has_marks = read_drains(node["metadata"].get("annotations", {}))
        return bool(node["spec"].get("unschedulable") or has_marks)

    return {_name(node) for node in api.find(NODE) if is_drained(node)}


def jobs_by_node(api: Api) -> dict[str, set[str]]:
    """As `user~job`. Pods on a node that is not Ready are never seen to end, and are left out."""
    ready, jobs = ready_nodes(api), defaultdict(set)
    for task in unfinished_tasks(api):
        if task.node and task.node in ready:
            jobs[task.node].add(task.job)
    return dict(jobs)


def jobs_on(api: Api, names: Collection[str]) -> list[str]:
    return sorted(
        {job for node, jobs in jobs_by_node(api).items() if node in names for job in jobs}
    )


def _agents_on(cluster: Cluster, name: str) -> set[str]:
    """The configuration may have dropped a machine already whose agents still have tasks."""
    pods = cluster.api.find(POD, fields=f"spec.nodeName={name}", namespace=JOBS_NAMESPACE)
    busy = {pod["metadata"].get("annotations", {}).get(AGENT_ANNOTATION) for pod in pods} - {None}
    listed = {agent.id for agent in cluster.config.services.agents if agent.machine == name}
    return (listed or {name}) | busy


def _cordon(api: Api, name: str, spec: Manifest, owner: str) -> None:
    """Kubernetes keeps a field until the last of those who applied it has let go."""
    node = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}, "spec": spec}
    api.apply(node, f"{owner}-cordon")


def _await_jobs(api: Api, names: Collection[str], seconds: float, progress: Progress) -> list[str]:
    """Returns those that are still there when the time is up."""
    # A task that was placed just before the cordon has no pod yet.
    time.sleep(LOOK_EVERY_SECONDS)
    deadline = time.monotonic() + seconds
    if (jobs := jobs_on(api, names)) and seconds:
        progress.note(f"Waiting up to {seconds:g} s for {', '.join(jobs)} to end.")
    while jobs and time.monotonic() < deadline:
        time.sleep(LOOK_EVERY_SECONDS)
        jobs = jobs_on(api, names)
    return jobs


def _requeue(cluster: Cluster, nodes: Collection[Manifest], owner: str) -> None:
    names = [_name(node) for node in nodes]
    mark(cluster, names, Drain.REQUEUE, owner)
    pools = cluster.config.services.platform["pools"]
    assert isinstance(pools, Mapping)
    patience = _PATIENCE_SECONDS + max(p["preemption_warning_seconds"] for p in pools.values())
    if jobs := _await_jobs(cluster.api, names, patience, Progress()):
        cause = f"The scheduler has not moved {', '.join(jobs)} after {patience} s."
        fix = "Check that it runs with `paictl service status -n rest-server`, and run this again."
        raise PaiError(Problem(cause, fix, ", ".join(names)))


def _eviction(names: Collection[str]) -> Run:
    """Of all other pods, such as CoreDNS's. DaemonSets' stay, so the machine's data is served."""
    return Run(
        "move the other pods away",
        f"{KUBERNETES_ENVIRONMENT}{KUBECTL} drain {shlex.join(names)} --pod-selector='!pai/job' "
        f"--ignore-daemonsets --delete-emptydir-data --force --timeout={_PATIENCE_SECONDS}s",
        fix="Make room for those pods, or loosen their disruption budget, and run this again.",
        timeout=_PATIENCE_SECONDS * len(names) + 30,
    )


def _holds_platform(node: Manifest) -> bool:
    return bool(node["metadata"].get("labels", {}).get("pai-master") == "true")


def _name(node: Manifest) -> str:
    return str(node["metadata"]["name"])
