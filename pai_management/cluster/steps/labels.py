"""Each node's role, machine type and pod subnet."""

import shlex
from collections.abc import Iterator

from pai_management.cluster.changes import Change, Run
from pai_management.cluster.manifests import API_FIX, apply_script
from pai_management.cluster.nodes import Node
from pai_management.cluster.shell import KUBERNETES_ENVIRONMENT
from pai_management.cluster.target import Host, Target
from pai_management.config.model import Machine
from pai_management.machine_paths import KUBECTL

_MASTER_TAINT = "node-role.kubernetes.io/control-plane"


def label_nodes(cluster: Target) -> Iterator[Change]:
    nodes = cluster.survey.nodes or {}
    if stale := [host for host in cluster.hosts if not _is_labelled(host, nodes.get(host.name))]:
        names = ", ".join(host.name for host in stale) if len(stale) < 6 else f"{len(stale)} nodes"
        yield Run(f"label {names}", apply_script([_node(host) for host in stale]), API_FIX, 600)

    # A new master registers with the right taint.
    master, takes_jobs = nodes.get(cluster.master.name), cluster.master.machine.takes_jobs
    if master and takes_jobs == (_MASTER_TAINT in master.taints):
        taint = f"{_MASTER_TAINT}:NoSchedule{'-' if takes_jobs else ''}"
        yield Run(
            "let the master take jobs" if takes_jobs else "keep jobs off the master",
            f"{KUBERNETES_ENVIRONMENT}{KUBECTL} taint node {shlex.quote(master.name)} {taint}",
            API_FIX,
        )


def _labels(machine: Machine) -> dict[str, str | None]:
    """None for a label that the node must not have."""
    gpus = machine.hardware.gpus
    return {
        "pai-master": "true" if machine.is_platform_master else None,
        "pai-worker": "true" if machine.takes_jobs else None,
        "node-role.kubernetes.io/worker": "" if machine.takes_jobs else None,
        "pai/machine-type": machine.hardware.name,
        "pai/gpu-type": gpus.model if gpus else None,
    }


def _is_labelled(host: Host, node: Node | None) -> bool:
    if node is None or (host.cluster.routes_pods_itself and not node.pod_subnet):
        return False
    return all(node.labels.get(key) == value for key, value in _labels(host.machine).items())


def _node(host: Host) -> dict[str, object]:
    labels = {key: value for key, value in _labels(host.machine).items() if value is not None}
    subnet = str(host.pod_subnet)
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": host.name, "labels": labels},
        "spec": (
            {"podCIDR": subnet, "podCIDRs": [subnet]} if host.cluster.routes_pods_itself else {}
        ),
    }
