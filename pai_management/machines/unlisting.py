"""`machine remove` and the configuration, whose files are written once all else is done."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from pai_formats.problems import PaiError, Problem
from pai_management.cluster.lock import cluster_lock
from pai_management.config import Configuration, Machine, load_configuration
from pai_management.config.editing import Edit
from pai_management.config.machine_editing import plan_unlisting
from pai_management.machines.departures import Stage, read_departures
from pai_management.machines.leavers import former_machines
from pai_management.machines.naming import called, node_names, pick
from pai_management.machines.removing import Removal, check_removable
from pai_management.progress import Progress
from pai_management.services import Cluster, open_cluster


@dataclass(frozen=True)
class Leave:
    cluster: Cluster
    """With the configuration as it is to be."""
    machines: Sequence[Machine]
    """Less those that are gone already."""
    edit: Edit

    def carry_out(
        self, removal: Removal, progress: Progress, wait_seconds: float, bundle_file: Path | None
    ) -> None:
        config = self.cluster.config
        with cluster_lock(config, self.cluster.fleet, "machine remove"):
            removal.carry_out(progress, wait_seconds, bundle_file)
            # Planned again, since the admin may have edited the files in those hours.
            latest, names = load_configuration(config.folder), node_names(self.machines)
            plan_unlisting(latest, [m for m in latest.machines if m.node_name in names]).write()


@contextmanager
def open_leave(
    config: Configuration, names: Sequence[str], entries: Sequence[Machine]
) -> Iterator[Leave]:
    """Changes nothing. A machine that is off the list may still be known to the cluster."""
    _check_entries(config, entries)
    names = [*names, *(entry.address for entry in entries)]
    listed = list(dict.fromkeys(filter(None, (called(name, config.machines) for name in names))))
    check_removable(config, listed)
    edit = plan_unlisting(config, listed)
    with open_cluster(edit.outcome) as cluster:
        former = [m for m in former_machines(cluster) if m.node_name not in node_names(listed)]
        logins = {entry.address: entry.login for entry in entries}
        gone = {
            name for name, each in read_departures(cluster.api).items() if each.stage is Stage.GONE
        }
        unlisted = [
            replace(machine, login=logins.get(machine.address, machine.login))
            for machine in pick([*config.machines, *former], names)
            if machine not in listed and machine.node_name not in gone
        ]
        yield Leave(cluster, [*listed, *unlisted], edit)


def _check_entries(config: Configuration, entries: Sequence[Machine]) -> None:
    """A slip in an address must not cost another machine."""
    for entry in entries:
        if (listed := called(entry.address, config.machines)) and listed.hostname != entry.hostname:
            cause = f"{entry.address} is {listed.hostname}, and not {entry.hostname}."
            raise PaiError(Problem(cause, "Correct one of the two.", entry.login.origin))
