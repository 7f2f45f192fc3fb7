"""Kubernetes from an archive: one master starts on its keys and etcd, and the others follow."""

import json
import secrets
import time
from collections.abc import Collection, Mapping
from contextlib import closing
from dataclasses import dataclass, replace

from pai_formats.backups.reading import SNAPSHOT
from pai_formats.problems import PaiError, Problem
from pai_management.backup.foresight import with_restored_nodes
from pai_management.backup.opening import OpenedBackup
from pai_management.backup.shell import script, seconds_to_send
from pai_management.bundle import Bundle
from pai_management.cluster.bootup import MACHINE_STEPS, carry_out, make_plan
from pai_management.cluster.changes import Run
from pai_management.cluster.clean import take_kubernetes_off
from pai_management.cluster.etcd import ETCDUTL
from pai_management.cluster.managed_files import KUBELET_UNIT
from pai_management.cluster.manifests import API_FIX
from pai_management.cluster.steps.control_plane import start_control_plane
from pai_management.cluster.survey import Survey, take_survey
from pai_management.cluster.target import Host, Target
from pai_management.config import Machine
from pai_management.machine_paths import KUBECTL
from pai_management.progress import Progress
from pai_management.remote import Connection, Fleet, for_each

# More than any cluster writes. So a restore is ahead of all before it, whichever backup they took.
_REVISIONS_PER_SECOND = 100_000
_NOT_JOINED = {
    "type": "Ready",
    "status": "Unknown",
    "reason": "Restored",
    "message": "Not back yet.",
}

RESTART_KUBELET = Run(
    "restart kubelet, which leaves its pods running",
    f"systemctl restart {KUBELET_UNIT}",
    "Read `journalctl -u kubelet` on the machine, mend the cause, and run this again.",
)


@dataclass(frozen=True)
class Rebuild:
    backup: OpenedBackup
    survey: Survey
    staying: Collection[Machine]
    """The workers that keep their Kubernetes, and their pods."""
    bundles: Mapping[str, Bundle]

    @property
    def emptied(self) -> list[Machine]:
        """Those with a Kubernetes that has to go first."""
        members = (machine for machine, facts in self.survey.facts.items() if facts.membership)
        return [machine for machine in members if machine not in self.staying]

    def empty_machines(self, fleet: Fleet, progress: Progress) -> None:
        def empty(machine: Machine) -> None:
            with progress.step(f"Take the old Kubernetes off {machine.node_name}"):
                removal = take_kubernetes_off(self.survey.facts[machine], erase_bundle=False)
                removal.apply(fleet[machine.login], progress)

        for_each(self.emptied, empty)

    def start_kubernetes(self, fleet: Fleet, progress: Progress) -> None:
        master = Target(with_restored_nodes(self.backup, self._look(fleet)), self.bundles).master
        connection = fleet[master.machine.login]
        with progress.step(f"Start the backup's control plane on {master.name}"):
            _revive(self.backup, master, connection, progress)
            self._correct_nodes(master).apply(connection, progress)
        for_each(self.staying, lambda each: RESTART_KUBELET.apply(fleet[each.login], progress))

        survey = self._look(fleet)
        if survey.nodes is None:
            raise PaiError(Problem("The API server has stopped answering.", API_FIX, master.name))
        carry_out(make_plan(Target(survey, self.bundles)), fleet, progress)

    def _look(self, fleet: Fleet) -> Survey:
        """At the machines that answered at first. The others keep the routes that they had."""
        config = self.survey.config
        survey = take_survey(replace(config, machines=tuple(self.survey.facts)), fleet)
        if survey.problems:
            raise PaiError(*survey.problems)
        known = (
            survey.nodes or with_restored_nodes(self.backup, replace(survey, config=config)).nodes
        )
        absent = {
            m: why for m, why in self.survey.unreachable.items() if m.node_name in (known or {})
        }
        return replace(survey, config=config, unreachable=absent)

    def _correct_nodes(self, master: Host) -> Run:
        def names(machines: Collection[Machine]) -> str:
            return " ".join(machine.node_name for machine in machines)

        text = script(
            "correct-nodes.sh",
            kubectl=KUBECTL,
            master=master.name,
            listed=names(self.survey.config.machines),
            staying=names(self.staying),
            absent=names(self.survey.unreachable),
            not_joined=json.dumps({"status": {"conditions": [_NOT_JOINED]}}),
        )
        return Run("forget the pods of the emptied machines", text, API_FIX, timeout=900)


def _revive(backup: OpenedBackup, host: Host, connection: Connection, progress: Progress) -> None:
    """k8s-bootup's own steps. kubeadm takes the authorities and the etcd that it finds."""
    for step in MACHINE_STEPS:
        if step is start_control_plane:
            _plant_keys(backup, connection)
            _plant_etcd(backup, host, connection)
        for change in step(host):
            change.apply(connection, progress)


def _plant_keys(backup: OpenedBackup, connection: Connection) -> None:
    for name, file in backup.keys.items():
        connection.put(f"/etc/kubernetes/{name}", file.content, file.mode)


def _plant_etcd(backup: OpenedBackup, host: Host, connection: Connection) -> None:
    plant = script(
        "plant-etcd.sh",
        etcd_data=host.cluster.config.kubernetes.etcd_data_path,
        name=host.name,
        peer_url=f"https://{host.machine.address}:2380",
        token=secrets.token_hex(8),
        revision=_REVISIONS_PER_SECOND * int(time.time()),
    )
    with closing(backup.archive.members()) as members:
        snapshot = next(member for member in members if member.info.name == SNAPSHOT)
        connection.run(
            f"etcdutl={ETCDUTL}\n{plant}",
            stdin=snapshot.content,
            timeout=seconds_to_send(snapshot.info.size),
            doing="restoring etcd's snapshot",
        )
