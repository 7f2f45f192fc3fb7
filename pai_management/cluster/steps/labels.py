"""Each node's role, machine type and pod subnet."""

import shlex
from collections.abc import Iterator

from pai_management.cluster.changes import Change, Run
from pai_management.cluster.manifests import API_FIX, apply_script
from pai_management.cluster.nodes import Node
from pai_management.cluster.shell import KUBERNETES_ENVIRONMENT
from pai_management.cluster.target import Target
from pai_management.config.model import Machine
from pai_management.machine_paths import KUBECTL

_MASTER_TAINT = "node-role.kubernetes.io/control-plane"


def label_nodes(cluster: Target) -> Iterator[Change]:
    nodes = cluster.survey.nodes or {}
    # The absent too, so that a dead machine can give up `pai-master`.
    subnets = {machine: nodes[machine.node_name].pod_subnet for machine in cluster.absent}
    subnets |= {host.machine: str(host.pod_subnet) for host in cluster.hosts}
    if not cluster.routes_pods_itself:
        subnets = dict.fromkeys(subnets, "")
    if stale := [m for m in subnets if not _is_labelled(m, subnets[m], nodes.get(m.node_name))]:
        names = ", ".join(m.node_name for m in stale) if len(stale) < 6 else f"{len(stale)} nodes"
        manifests = [_node(machine, subnets[machine]) for machine in stale]
        yield Run(f"label {names}", apply_script(manifests), API_FIX, 600)

    for master in cluster.masters:
        # kubeadm gives a new master the taint, if it is to have it.
        node, takes_jobs = nodes.get(master.name), master.machine.takes_jobs
        if node and takes_jobs == (_MASTER_TAINT in node.taints):
            who = master.name if len(cluster.config.masters) > 1 else "the master"
            taint = f"{_MASTER_TAINT}:NoSchedule{'-' if takes_jobs else ' --overwrite'}"
            yield Run(
                f"let {who} take jobs" if takes_jobs else f"keep jobs off {who}",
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


def _is_labelled(machine: Machine, subnet: str, node: Node | None) -> bool:
    if node is None or (subnet and not node.pod_subnet):
        return False
    return all(node.labels.get(key) == value for key, value in _labels(machine).items())


def _node(machine: Machine, subnet: str) -> dict[str, object]:
    labels = {key: value for key, value in _labels(machine).items() if value is not None}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": machine.node_name, "labels": labels},
        "spec": {"podCIDR": subnet, "podCIDRs": [subnet]} if subnet else {},
    }
