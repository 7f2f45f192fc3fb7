"""`machine add`: k8s-bootup's steps, and then the services, before a job may go there."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from pai_formats.agents import DRAIN_PREFIX, Drain
from pai_formats.problems import PaiError
from pai_management.cluster.bootup import Plan, carry_out, examine, make_plan
from pai_management.cluster.lock import cluster_lock
from pai_management.config import Configuration, Machine
from pai_management.config.machine_editing import plan_listing
from pai_management.machines.departures import drop_departure
from pai_management.machines.draining import mark
from pai_management.machines.leavers import check_returning
from pai_management.machines.naming import in_words, node_names
from pai_management.machines.refreshing import refresh_services
from pai_management.machines.stores import Hdfs
from pai_management.progress import Progress
from pai_management.remote import Connection
from pai_management.services import Cluster, open_cluster
from pai_management.services.api import NODE, Api
from pai_management.services.manifests import Manifest

HOLDER = "paictl-add"


def add_machines(
    config: Configuration,
    machines: Sequence[Machine],
    progress: Progress,
    bundle_file: Path | None = None,
) -> Configuration:
    """The list is written once preflight has passed, so a refusal leaves everything as it was."""
    newcomers = [machine for machine in machines if machine not in config.machines]
    edit = plan_listing(config, newcomers)
    with open_cluster(edit.outcome) as cluster, cluster_lock(config, cluster.fleet, "machine add"):
        plan = _plan(cluster, machines, progress, bundle_file)
        edit.write(has_secret=any(machine.login.password for machine in newcomers))
        for file in edit.texts:
            progress.note(f"Listed {in_words(newcomers)} in {file}")
        admit(cluster, plan, machines, progress, bundle_file)
    return edit.outcome


def bring_in(
    cluster: Cluster,
    machines: Sequence[Machine],
    progress: Progress,
    bundle_file: Path | None = None,
) -> None:
    """Machines that the configuration lists already. The caller holds the cluster's lock."""
    plan = _plan(cluster, machines, progress, bundle_file)
    admit(cluster, plan, machines, progress, bundle_file)


def half_added(api: Api) -> set[str]:
    """The nodes that still wait for their services, because adding them was interrupted."""
    return {node["metadata"]["name"] for node in api.find(NODE) if _is_held(node)}


def _plan(
    cluster: Cluster, machines: Sequence[Machine], progress: Progress, bundle_file: Path | None
) -> Plan:
    target = examine(cluster.config, cluster.fleet, progress, bundle_file, skip_unreachable=True)
    if absent := [machine for machine in machines if machine in target.absent]:
        raise PaiError(*(problem for each in absent for problem in target.survey.unreachable[each]))
    check_returning(cluster, machines)
    return make_plan(target)


def admit(
    cluster: Cluster,
    plan: Plan,
    machines: Sequence[Machine],
    progress: Progress,
    bundle_file: Path | None,
) -> None:
    names, nodes = node_names(machines), plan.target.survey.nodes or {}
    # Jobs go by the labels, and those are the first of the steps on the cluster.
    labelled = {name for name, node in nodes.items() if "pai/machine-type" in node.labels}
    if unlabelled := [name for name in names if name not in labelled]:
        plan = replace(plan, on_cluster=[_HoldJobs(cluster, unlabelled), *plan.on_cluster])
    for name in names:
        drop_departure(cluster.api, name)
    carry_out(plan, cluster.fleet, progress)
    refresh_services(cluster, progress, bundle_file)
    Hdfs(cluster, progress).readmit(machines)
    mark(cluster, half_added(cluster.api).intersection(names), None, HOLDER)


@dataclass(frozen=True)
class _HoldJobs:
    cluster: Cluster
    names: Collection[str]
    summary = "keep jobs off the new machines until the services run there"

    def apply(self, connection: Connection, progress: Progress) -> None:
        mark(self.cluster, self.names, Drain.FINISH, HOLDER)


def _is_held(node: Manifest) -> bool:
    return any(
        key.startswith(f"f:{DRAIN_PREFIX}")
        for applied in node["metadata"].get("managedFields", ())
        if applied["manager"] == HOLDER
        for key in applied.get("fieldsV1", {}).get("f:metadata", {}).get("f:annotations", ())
    )
