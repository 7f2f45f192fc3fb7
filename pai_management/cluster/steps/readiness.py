"""Waits until every node is Ready, and says of each one that is not, why."""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from pai_formats.problems import PaiError, Problem
from pai_management.cluster.changes import Change
from pai_management.cluster.nodes import LIST_NODES, Node, parse_nodes
from pai_management.cluster.shell import KUBERNETES_ENVIRONMENT
from pai_management.cluster.target import Target
from pai_management.progress import Progress
from pai_management.remote import Connection

_PATIENCE_SECONDS = 120


def await_nodes(cluster: Target) -> Iterator[Change]:
    if cluster.config.kubernetes.pod_network == "none":
        return  # No node is Ready before the admin installs a network.
    names = [host.name for host in cluster.hosts]
    if node_problems(names, cluster.survey.nodes or {}):
        yield AwaitNodes(names)


@dataclass(frozen=True)
class AwaitNodes:
    names: Sequence[str]
    summary = "wait until every node is Ready"

    def apply(self, connection: Connection, progress: Progress) -> None:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while True:
            listing = connection.run(KUBERNETES_ENVIRONMENT + LIST_NODES, check=False)
            problems = node_problems(self.names, parse_nodes(listing.stdout))
            if not problems:
                return
            if time.monotonic() > deadline:
                raise PaiError(*problems)
            time.sleep(0.5)


def node_problems(names: Sequence[str], nodes: Mapping[str, Node]) -> list[Problem]:
    problems = []
    for name in names:
        if name not in nodes:
            fix = "Run `systemctl restart kubelet` on it, and then k8s-bootup."
            problems.append(Problem("Kubernetes has no node of this name.", fix, name))
        elif not nodes[name].is_ready:
            fix = "Read `journalctl -u kubelet` on it, mend the cause, and run k8s-bootup."
            problems.append(Problem(f"The node is not Ready: {nodes[name].message}", fix, name))
    return problems
