"""Act: back up, then the control planes in turn, then the machines as their jobs leave them."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

import yaml

from pai_formats.problems import PaiError, Problem
from pai_management.backup import take_backup
from pai_management.bundle import relay_among
from pai_management.cluster import etcd
from pai_management.cluster.changes import Change, relayed
from pai_management.cluster.lock import cluster_lock
from pai_management.cluster.steps.enrol import enrol
from pai_management.cluster.survey import count_machines
from pai_management.cluster.target import Host
from pai_management.config import Configuration
from pai_management.machines.draining import drain, jobs_by_node, lift_drain
from pai_management.progress import Progress
from pai_management.remote import Connection, Fleet, connect_all, for_each
from pai_management.remote.kubeconfig import fetch_kubeconfig
from pai_management.services import Cluster, open_cluster
from pai_management.services.api import CONFIG_MAP
from pai_management.upgrade import steps
from pai_management.upgrade.folder import FolderUpdate, plan_folder_update
from pai_management.upgrade.planning import Options, Plan, examine, make_plan

_OWNER = "paictl-upgrade"


def usual_backup_folder(config: Configuration) -> Path:
    return config.folder / "backups"


@contextmanager
def open_upgrade(
    config: Configuration, options: Options, progress: Progress, *, dry_run: bool = False
) -> Iterator["Upgrade"]:
    """Holds the cluster's lock from the first look to the last change."""
    with (
        connect_all(machine.login for machine in config.machines) as fleet,
        nullcontext() if dry_run else cluster_lock(config, fleet, "cluster upgrade"),
    ):
        plan = make_plan(examine(config, fleet, options, progress))
        yield Upgrade(plan, plan_folder_update(plan.target, options), options, fleet)


@dataclass(frozen=True)
class Upgrade:
    plan: Plan
    folder: FolderUpdate
    options: Options
    fleet: Fleet

    @property
    def backup(self) -> Path | None:
        """Only before the first change: a later one would hold half an upgrade."""
        is_due = self.plan.control_planes and not self.plan.has_begun
        return self.options.backup if is_due else None

    def carry_out(self, progress: Progress) -> None:
        plan, masters = self.plan, self.plan.target.masters
        if plan.is_empty:
            self.folder.write(progress)
            return
        self._back_up(progress)
        self._stage(progress)
        for master in masters:
            self._apply(master, [steps.note_beginning(plan.version)], progress)
        with open_cluster(plan.target.config) as opened:
            cluster = replace(opened, fleet=self.fleet)
            # They will come back without the new kube-proxy's image, so jobs must keep off them.
            drain(cluster, plan.left_behind, progress, self.options.wait_seconds, _OWNER)
            self._upgrade_control_planes(cluster, progress)
            for hosts in self._batches(cluster):
                self._upgrade_machines(cluster, hosts, progress)
        for change in plan.on_cluster:
            with progress.step(change.summary[0].upper() + change.summary[1:]):
                change.apply(self._master, progress)
        # kubeadm has renewed its certificate.
        fetch_kubeconfig(self._master, plan.target.config, plan.target.master.machine)
        self.folder.write(progress)
        for master in masters:
            self._apply(master, [steps.NOTE_END], progress)

    def _back_up(self, progress: Progress) -> None:
        if not self.backup:
            return
        config = self.plan.target.config
        if self.backup == usual_backup_folder(config):
            self.backup.mkdir(mode=0o700, exist_ok=True)
        try:
            # Or else the backup would look for them in the old version's bundle.
            for master in self.plan.target.masters:
                etcd.ensure_tools(self.fleet[master.machine.login], master.bundle, progress)
            taken = take_backup(config, self.fleet, self.backup, progress)
        except PaiError as error:
            cause = "There is no backup, so the upgrade has not begun."
            fix = "Mend that, choose another place with --backup, or pass --no-backup."
            raise PaiError(*error.problems, Problem(cause, fix)) from None
        progress.note(f"The backup is {taken.path}.")

    def _stage(self, progress: Progress) -> None:
        hosts = [host for host, changes in self.plan.staging.items() if changes]
        relay = relay_among((host.machine for host in hosts), self.fleet, progress)

        def stage(host: Host) -> None:
            self._apply(host, [relayed(each, relay) for each in self.plan.staging[host]], progress)

        if hosts:
            title = f"Send kubeadm and images to {count_machines(len(hosts))}"
            with progress.step(title), closing(relay):
                for_each(hosts, stage)

    def _upgrade_control_planes(self, cluster: Cluster, progress: Progress) -> None:
        if self.plan.control_planes:
            _name_new_images(cluster, self.plan.target.master)
        for host, change in self.plan.control_planes.items():
            with progress.step(f"Upgrade the control plane on {host.name}"):
                self._apply(host, [change], progress)

    def _batches(self, cluster: Cluster) -> Iterator[Sequence[Host]]:
        """Masters go singly. Idle workers go first, so that moved jobs seldom move twice."""
        yield from ([host] for host in self.plan.drained if host.machine.is_control_plane)
        workers = [host for host in self.plan.drained if not host.machine.is_control_plane]
        while workers:
            jobs = jobs_by_node(cluster.api)
            workers.sort(key=lambda host: len(jobs.get(host.name, ())))
            yield workers[: self.options.at_once]
            del workers[: self.options.at_once]

    def _upgrade_machines(
        self, cluster: Cluster, hosts: Sequence[Host], progress: Progress
    ) -> None:
        def upgrade(host: Host) -> None:
            with progress.step(f"Upgrade {host.name}"):
                self._apply(host, self.plan.drained[host], progress)
                steps.AwaitKubelet(host.name, self.plan.version).apply(self._master, progress)
                if host.machine.is_control_plane:
                    self._apply(host, [steps.AWAIT_API_SERVER], progress)
                lift_drain(cluster, [host.name], _OWNER)
                self._apply(host, enrol(host), progress)

        drain(cluster, [host.name for host in hosts], progress, self.options.wait_seconds, _OWNER)
        for_each(hosts, upgrade)

    def _apply(self, host: Host, changes: Iterable[Change], progress: Progress) -> None:
        for change in changes:
            change.apply(self.fleet[host.machine.login], progress)

    @property
    def _master(self) -> Connection:
        return self.fleet[self.plan.target.master.machine.login]


def _name_new_images(cluster: Cluster, master: Host) -> None:
    """kubeadm upgrades from its stored configuration. What the admin has added there stays."""
    metadata, bundle = {"name": "kubeadm-config", "namespace": "kube-system"}, master.bundle
    if not (stored := cluster.api.get(CONFIG_MAP, **metadata)):
        cause = "kubeadm's ConfigMap kube-system/kubeadm-config is gone."
        raise PaiError(Problem(cause, "Put it back from a backup, and run this again."))
    settings = yaml.safe_load(stored["data"]["ClusterConfiguration"])
    settings["imageRepository"] = bundle.image_repository
    settings["etcd"]["local"]["imageTag"] = bundle.etcd_tag
    settings["dns"]["imageTag"] = bundle.coredns_tag
    data = {"ClusterConfiguration": yaml.safe_dump(settings)}
    cluster.api.apply({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data})
