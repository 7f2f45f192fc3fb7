"""The cluster's nodes, as kubectl on the master lists them."""

import json
import shlex
from collections.abc import Mapping
from dataclasses import dataclass

from pai_management.machine_paths import KUBECTL

# A few fields, because whole nodes run to tens of megabytes in a large cluster.
_FIELDS = (
    ".metadata.name",
    '.status.conditions[?(@.type=="Ready")].status',
    '.status.conditions[?(@.type=="Ready")].message',
    ".status.nodeInfo.kubeletVersion",
    ".spec.podCIDR",
    ".spec.taints[*].key",
    ".metadata.labels",
)
_TEMPLATE = "{range .items[*]}" + '{"\\t"}'.join(f"{{{f}}}" for f in _FIELDS) + '{"\\n"}{end}'
LIST_NODES = f"{KUBECTL} get nodes --request-timeout=10s -o {shlex.quote('jsonpath=' + _TEMPLATE)}"


@dataclass(frozen=True)
class Node:
    name: str
    is_ready: bool
    message: str
    version: str
    pod_subnet: str
    taints: frozenset[str]
    labels: Mapping[str, str]


def parse_nodes(text: str) -> dict[str, Node]:
    nodes = {}
    for line in text.splitlines():
        if line.count("\t") != len(_FIELDS) - 1:
            continue
        name, ready, message, version, subnet, taints, labels = line.split("\t")
        nodes[name] = Node(
            name=name,
            is_ready=ready == "True",
            message=message,
            version=version,
            pod_subnet=subnet,
            taints=frozenset(taints.split()),
            labels=json.loads(labels or "{}"),
        )
    return nodes
