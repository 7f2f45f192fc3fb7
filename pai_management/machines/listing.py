"""`machine list`: every machine that the configuration or the cluster knows of."""

from dataclasses import dataclass, replace

from pai_formats.health.diagnosis import is_pod_ready as is_ready
from pai_management.config import Machine
from pai_management.machines.adding import half_added
from pai_management.machines.departures import still_leaving
from pai_management.machines.draining import drained_nodes, jobs_by_node
from pai_management.machines.leavers import unlisted_machines
from pai_management.services import Cluster
from pai_management.services.api import NODE


@dataclass(frozen=True)
class Listed:
    name: str
    address: str
    roles: tuple[str, ...]
    machine_type: str
    state: str = "Unknown"
    marks: tuple[str, ...] = ()
    """Of `adding`, `drained`, `leaving` and `unlisted`."""
    jobs: tuple[str, ...] = ()


def as_configured(machine: Machine) -> Listed:
    return Listed(machine.node_name, machine.address, machine.roles, machine.hardware.name)


def list_machines(cluster: Cluster) -> list[Listed]:
    """As Kubernetes sees them, so that a dead machine holds nothing up."""
    api, unlisted = cluster.api, unlisted_machines(cluster)
    nodes, jobs = {node["metadata"]["name"]: node for node in api.find(NODE)}, jobs_by_node(api)
    adding = half_added(api)
    marked = {
        "adding": adding,
        "drained": drained_nodes(api) - adding,
        "leaving": still_leaving(api),
        "unlisted": {machine.node_name for machine in unlisted},
    }

    def describe(machine: Machine) -> Listed:
        name = machine.node_name
        return replace(
            as_configured(machine),
            state="NotJoined"
            if name not in nodes
            else "Ready"
            if is_ready(nodes[name])
            else "NotReady",
            marks=tuple(mark for mark, names in marked.items() if name in names),
            jobs=tuple(sorted(jobs.get(name, ()))),
        )

    return [describe(machine) for machine in (*cluster.config.machines, *unlisted)]
