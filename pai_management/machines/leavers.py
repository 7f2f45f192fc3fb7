"""The machines that are to go: finding those that are not listed, reading them, cleaning them."""

import shlex
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from pai_formats.health.diagnosis import is_pod_ready as is_ready
from pai_formats.problems import PaiError, Problem
from pai_management.cluster.clean import take_kubernetes_off
from pai_management.cluster.facts import Facts
from pai_management.cluster.read_facts import read_facts
from pai_management.config import Configuration, Machine
from pai_management.config.addresses import node_name_for
from pai_management.config.machine_editing import usual_login
from pai_management.config.machine_file import UNDECLARED
from pai_management.machines.departures import Departure, Stage, read_departures, still_leaving
from pai_management.machines.naming import node_names
from pai_management.machines.stores.shared import served_folders
from pai_management.progress import Progress
from pai_management.remote import Connection, Fleet, for_each
from pai_management.services import Cluster, load_catalog
from pai_management.services.api import NODE, Api
from pai_management.services.data import erase_folder
from pai_management.services.manifests import Manifest

# What these keep on a worker is a copy, or scratch. Other services' data is left there.
_EXPENDABLE = ("hadoop-data-node", "hadoop-node-manager", "storage")
# Kubernetes takes 50 s to miss a machine.
_SILENCE_SECONDS = 75


@dataclass(frozen=True)
class Leaver:
    machine: Machine
    connection: Connection
    facts: Facts | None
    """None if it is dead."""
    folders: Sequence[str]

    def departure(self, stage: Stage) -> Departure:
        machine = self.machine
        roles = machine.is_control_plane, machine.takes_jobs
        names = machine.node_name, machine.hostname, machine.address
        return Departure(*names, *roles, list(self.folders), stage)

    def may_hold(self, subfolder: str) -> bool:
        if not self.facts:
            return self.machine.takes_jobs
        places = shlex.join(f"{folder}/{subfolder}" for folder in self.folders)
        look = f"find {places} -name 'blk_*' -print -quit -o -name '*.dat' -print -quit"
        return bool(self.connection.run(look, check=False, doing="looking for data").stdout)

    def clean(self, progress: Progress) -> None:
        if not self.facts:
            return
        with progress.step(f"Clean {self.machine.node_name}"):
            if self.facts.membership:
                take_kubernetes_off(self.facts, erase_bundle=True).apply(self.connection, progress)
            for folder in self.folders:
                erase_folder(self.connection, folder)


def read_leavers(cluster: Cluster, machines: Sequence[Machine], fleet: Fleet) -> list[Leaver]:
    config, departures = cluster.config, read_departures(cluster.api)
    catalog = load_catalog(config.folder)
    usual = [catalog[name].data_folder(config) for name in _EXPENDABLE]

    def read(machine: Machine) -> Leaver:
        noted = departures[machine.node_name].folders if machine.node_name in departures else []
        folders = list(dict.fromkeys([*usual, *noted, *served_folders(cluster.api, machine)]))
        connection = fleet[machine.login]
        try:
            facts = read_facts(connection)
        except PaiError as error:
            _require_dead(cluster.api, machine, error)
            return Leaver(machine, connection, None, folders)
        return Leaver(
            machine, connection, facts if _is_it(machine, facts, config) else None, folders
        )

    return for_each(machines, read)


def check_returning(cluster: Cluster, machines: Sequence[Machine]) -> None:
    """A machine that was not cleaned would serve outdated copies of the shared files."""
    departures = read_departures(cluster.api)
    for machine in (each for each in machines if each.node_name in departures):
        name, stage = machine.node_name, departures[machine.node_name].stage
        if stage is Stage.LEAVING:
            fix = "Finish it with `paictl machine remove`, or call it off with `machine uncordon`."
            raise PaiError(Problem("Its removal was interrupted.", fix, name))
        if stage is Stage.UNCLEANED:
            [leaver] = read_leavers(cluster, [machine], cluster.fleet)
            if leaver.facts and (leaver.facts.membership or leaver.may_hold("contents")):
                cause = "It was removed while it was dead, and still has what it had then."
                raise PaiError(
                    Problem(cause, f"Clean it first: paictl machine remove {name}", name)
                )


def unlisted_machines(cluster: Cluster) -> list[Machine]:
    """Nodes that the configuration does not list, and those whose removal was interrupted."""
    unfinished = still_leaving(cluster.api)
    present = {node["metadata"]["name"] for node in cluster.api.find(NODE)}
    return [m for m in former_machines(cluster) if m.node_name in unfinished | present]


def former_machines(cluster: Cluster) -> list[Machine]:
    """Every machine that the cluster knows of and the configuration does not."""
    known = {each.node_name: each for each in _described(cluster.api.find(NODE))}
    known |= read_departures(cluster.api)
    listed = set(node_names(cluster.config.machines))
    addresses = {machine.address for machine in cluster.config.machines}
    return [
        Machine(
            hostname=each.hostname,
            node_name=name,
            address=each.address,
            login=usual_login(cluster.config, each.address),
            hardware=UNDECLARED,
            is_control_plane=each.is_master,
            is_platform_master=False,
            takes_jobs=each.takes_jobs,
        )
        for name, each in sorted(known.items())
        if name not in listed and each.address not in addresses
    ]


def _described(nodes: Sequence[Manifest]) -> Iterator[Departure]:
    for node in nodes:
        name, labels = node["metadata"]["name"], node["metadata"].get("labels", {})
        addresses = {each["type"]: each["address"] for each in node["status"].get("addresses", ())}
        roles = "node-role.kubernetes.io/control-plane" in labels, "pai-worker" in labels
        if address := addresses.get("InternalIP"):
            yield Departure(name, name, address, *roles, folders=[], stage=Stage.LEAVING)


def _is_it(machine: Machine, facts: Facts, config: Configuration) -> bool:
    """Its address may have gone to another machine since it died, which is not ours to clean."""
    if member := facts.membership:
        return member.node_name == machine.node_name and member.belongs_to(config)
    return node_name_for(facts.hostname) == node_name_for(machine.hostname)


def _require_dead(api: Api, machine: Machine, error: PaiError) -> None:
    deadline = time.monotonic() + _SILENCE_SECONDS
    while (node := api.get(NODE, machine.node_name)) and is_ready(node):
        if time.monotonic() > deadline:
            cause = "It still runs pods, so it is not dead, yet it cannot be cleaned without SSH."
            fix = "Mend the login, or switch the machine off, and run this again."
            raise PaiError(*error.problems, Problem(cause, fix, machine.node_name))
        api.await_change(node, seconds=5)
