"""`machine remove`: jobs and data go first, and the machine only once nothing needs it.

Every step finds out what is left to do, so an interrupted removal goes on where it stopped.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from pai_formats.problems import PaiError, Problem
from pai_management.cluster import bootup
from pai_management.cluster.masters import check_retirement, retire_master
from pai_management.config import Configuration, Machine
from pai_management.machines import draining
from pai_management.machines.departures import Stage, write_departure
from pai_management.machines.leavers import Leaver, read_leavers, unlisted_machines
from pai_management.machines.naming import in_words, node_names
from pai_management.machines.refreshing import refresh_services
from pai_management.machines.stores import Assessment, Store, stores_of, verdicts
from pai_management.progress import Progress
from pai_management.remote import connect_all, for_each
from pai_management.services import Cluster, open_cluster
from pai_management.services.api import NODE

__all__ = ["Removal", "check_removable", "plan_removal", "unlisted_machines"]


def check_removable(config: Configuration, leaving: Sequence[Machine]) -> None:
    """Of machines that the configuration still lists."""
    if config.platform_master in leaving:
        cause = "It runs the database, the REST server and the indexes of all files."
        fix = "Bring those up elsewhere first, with `paictl cluster backup` and `cluster restore`."
        raise PaiError(Problem(cause, fix, config.platform_master.node_name))
    if all(master in leaving for master in config.masters):
        fix = "Add another first, with `paictl machine add --master`."
        raise PaiError(Problem("No master would be left.", fix, in_words(config.masters)))


@contextmanager
def plan_removal(
    cluster: Cluster,
    leaving: Sequence[Machine],
    progress: Progress,
    accept_data_loss: bool = False,
) -> Iterator["Removal"]:
    """Changes nothing. `cluster.config` is the configuration without these machines."""
    with connect_all(machine.login for machine in leaving) as fleet:
        with progress.step(f"Check that the cluster can do without {in_words(leaving)}"):
            leavers = read_leavers(cluster, leaving, fleet)
            for master in (machine for machine in leaving if machine.is_control_plane):
                check_retirement(cluster.config, cluster.fleet, master)
            found = _assess(stores_of(cluster, progress), leavers, accept_data_loss)
        yield Removal(cluster, leavers, accept_data_loss, found)


@dataclass(frozen=True)
class Removal:
    cluster: Cluster
    leavers: Sequence[Leaver]
    accepts_loss: bool
    found: Sequence[tuple[Store, Assessment]]

    @property
    def machines(self) -> list[Machine]:
        return [leaver.machine for leaver in self.leavers]

    def intentions(self) -> list[str]:
        """Each reads on after "would"."""
        jobs = draining.jobs_on(self.cluster.api, node_names(self.machines))
        lines = [f"move {', '.join(jobs)}, with no retry used"] if jobs else []
        lines += [line for store, found in self.found for line in verdicts.intentions(store, found)]
        for leaver in self.leavers:
            name = leaver.machine.node_name
            if leaver.machine.is_control_plane:
                lines.append(f"take {name} out of etcd")
            if leaver.facts:
                lines.append(f"take Kubernetes off {name}, and erase {', '.join(leaver.folders)}")
            else:
                lines.append(f"go on without cleaning {name}, which does not answer")
        return [*lines, "drop the other machines' routes to it, and refresh the services"]

    def carry_out(
        self,
        progress: Progress,
        wait_seconds: float = draining.DEFAULT_WAIT_SECONDS,
        bundle_file: Path | None = None,
    ) -> None:
        with _clear_of(self.machines, self.cluster) as cluster:
            stores = stores_of(cluster, progress, bundle_file)
            for leaver in self.leavers:
                write_departure(cluster.api, leaver.departure(Stage.LEAVING))
            draining.drain(cluster, node_names(self.machines), progress, wait_seconds)
            for store, _ in _assess(stores, self.leavers, self.accepts_loss):
                store.evacuate(self.machines)
            # A machine may have died in those hours.
            found = _assess(stores, self.leavers, self.accepts_loss)

            self._let_go(cluster, progress)
            _tell_other_machines(cluster, progress, bundle_file)
            for store, assessment in found:
                store.forget(self.machines)
                verdicts.give_up(store, assessment)
            refresh_services(cluster, progress, bundle_file)
            for store, _ in found:
                store.refill()
            for leaver in self.leavers:
                stage = Stage.GONE if leaver.facts else Stage.UNCLEANED
                write_departure(cluster.api, leaver.departure(stage))
        for machine in (leaver.machine for leaver in self.leavers if not leaver.facts):
            cause = "It does not answer, so it still has Kubernetes, and old copies of files."
            fix = f"If it comes back, clean it with: paictl machine remove {machine.node_name}"
            progress.warn(Problem(cause, fix, machine.node_name))

    def _let_go(self, cluster: Cluster, progress: Progress) -> None:
        for master in (machine for machine in self.machines if machine.is_control_plane):
            retire_master(cluster.config, cluster.fleet, master, progress)
        for_each(self.leavers, lambda leaver: leaver.clean(progress))
        # Not before, since a kubelet that restarts registers its node again.
        for machine in self.machines:
            if node := cluster.api.get(NODE, machine.node_name):
                cluster.api.delete(node)


def _assess(
    stores: Sequence[Store], leavers: Sequence[Leaver], accepts_loss: bool
) -> list[tuple[Store, Assessment]]:
    """Of the stores that run. Raises every reason why data would be lost."""
    machines = [leaver.machine for leaver in leavers]
    found = []
    problems: list[Problem] = []
    for store in stores:
        if store.is_running():
            assessment = store.assess(machines)
            found.append((store, assessment))
            remedy = f"If they are on {in_words(machines)}, bring the machine or its server back."
            problems += verdicts.lack_of_room(store, assessment)
            problems += verdicts.loss(store, assessment, remedy, is_accepted=accepts_loss)
        elif store.has_index() and not accepts_loss:
            problems += [
                _stopped(store, x.machine) for x in leavers if x.may_hold(store.contents_folder)
            ]
    if problems:
        raise PaiError(
            *(replace(each, where=each.where or in_words(machines)) for each in problems)
        )
    return found


def _stopped(store: Store, machine: Machine) -> Problem:
    cause = f"It may hold data of {store.title}, which cannot be moved while that is stopped."
    fix = f"Run `paictl service start -n {store.group}`. To erase it, add --accept-data-loss."
    return Problem(cause, fix, machine.node_name)


@contextmanager
def _clear_of(leaving: Sequence[Machine], cluster: Cluster) -> Iterator[Cluster]:
    """The kubeconfig may name the API server of a master that is about to go."""
    if not any(machine.is_control_plane for machine in leaving):
        yield cluster
        return
    cluster.config.kubeconfig.unlink(missing_ok=True)
    with open_cluster(cluster.config) as reopened:
        yield reopened


def _tell_other_machines(cluster: Cluster, progress: Progress, bundle_file: Path | None) -> None:
    target = bootup.examine(
        cluster.config, cluster.fleet, progress, bundle_file, skip_unreachable=True
    )
    bootup.carry_out(bootup.make_plan(target), cluster.fleet, progress)
