"""`machine uncordon`: giving a machine jobs and data again, after whatever took them away."""

from collections.abc import Sequence

from pai_formats.problems import PaiError, Problem
from pai_management.config import Machine
from pai_management.machines import draining
from pai_management.machines.adding import HOLDER
from pai_management.machines.departures import drop_departure, read_departures
from pai_management.machines.naming import node_names
from pai_management.machines.refreshing import refresh_services
from pai_management.machines.stores import Hdfs
from pai_management.progress import Progress
from pai_management.services import Cluster
from pai_management.services.api import NODE


def half_removed(cluster: Cluster, machines: Sequence[Machine]) -> list[Machine]:
    """Those whose removal can still be called off. Refuses any that is past that."""
    departures = read_departures(cluster.api)
    leaving = [machine for machine in machines if machine.node_name in departures]
    if gone := [m for m in leaving if not cluster.api.get(NODE, m.node_name)]:
        cause = "Its removal has gone too far to be called off."
        fix = "Finish it with `paictl machine remove`, and add the machine again."
        raise PaiError(*(Problem(cause, fix, machine.node_name) for machine in gone))
    return leaving


def reopen(cluster: Cluster, machines: Sequence[Machine], progress: Progress) -> None:
    if leaving := half_removed(cluster, machines):
        refresh_services(cluster, progress, bundle_file=None)
        Hdfs(cluster, progress).readmit(leaving)
    names = node_names(machines)
    draining.mark(cluster, names, None, HOLDER)
    draining.uncordon(cluster, names)
    for machine in leaving:
        drop_departure(cluster.api, machine.node_name)
