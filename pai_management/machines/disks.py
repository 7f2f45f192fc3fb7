"""`machine replace-disk`: the services take up an empty disk, and the replicas fill it again."""

import json
import shlex
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

from pai_formats.health.objects import SERVICE_LABEL
from pai_formats.problems import PaiError, Problem
from pai_management.config import Machine
from pai_management.machines.refreshing import running_services
from pai_management.machines.stores import Store, stores_of, verdicts
from pai_management.progress import Progress
from pai_management.remote import Connection
from pai_management.services import Cluster, Service, load_catalog
from pai_management.services.api import POD, Kind
from pai_management.services.data import prepare_folder
from pai_management.services.manifests import Manifest
from pai_management.services.objects import remove
from pai_management.services.waiting import await_ready

# What a server writes when it first takes up a folder.
_SIGNS_OF_USE = {
    "hadoop-data-node": "blocks/current/VERSION",
    "hadoop-node-manager": "local",
    "storage": "contents/vol_dir.uuid",
}


@dataclass(frozen=True)
class BlankFolder:
    service: Service
    path: str


def find_blank_folders(cluster: Cluster, machine: Machine) -> list[BlankFolder]:
    """Changes nothing. Refuses where no replica can help, or the new disk is not mounted."""
    config, connection = cluster.config, cluster.fleet[machine.login]
    running = running_services(cluster.api)
    signs = {
        f"{path}/{_sign_of_use(cluster, service, machine, path)}": BlankFolder(service, path)
        for service in load_catalog(config.folder).values()
        if service.name in running and service.declared.data and machine in service.machines(config)
        for path in service.data_folders(config, machine)
    }
    look = f'for sign in {shlex.join(signs)}; do [ -e "$sign" ] || printf "%s\\n" "$sign"; done'
    absent = connection.run(look, doing="looking at the data folders").stdout.splitlines()
    blank = [signs[sign] for sign in absent]
    if problems := list(_unmounted(connection, blank)) or list(
        _irreplaceable(cluster, machine, blank)
    ):
        raise PaiError(*problems)
    return blank


def replace_disk(
    cluster: Cluster,
    machine: Machine,
    blank: Sequence[BlankFolder],
    progress: Progress,
    accept_data_loss: bool = False,
) -> None:
    for folder in blank:
        with progress.step(f"Start {folder.service.name} on {folder.path}"):
            _take_up(cluster, machine, folder)
    stores = [store for store in stores_of(cluster, progress) if store.is_running()]
    problems = [problem for store in stores for problem in _refill(store, accept_data_loss)]
    if problems:
        raise PaiError(*problems)


def _refill(store: Store, accepts_loss: bool) -> list[Problem]:
    found = store.assess(())
    remedy = "If the old disk can still be read, mount it again."
    if not (problems := list(verdicts.loss(store, found, remedy, is_accepted=accepts_loss))):
        verdicts.give_up(store, found)
    store.refill()
    return problems


def _sign_of_use(cluster: Cluster, service: Service, machine: Machine, path: str) -> str:
    is_idle = path not in cluster.config.services.storage.folders.get(machine, ())
    return "" if service.name == "storage" and is_idle else _SIGNS_OF_USE.get(service.name, "")


def _unmounted(connection: Connection, blank: Sequence[BlankFolder]) -> Iterator[Problem]:
    """The copies would fill the system's disk, and vanish below the next mount."""

    def targets(table: str) -> set[str]:
        listed = connection.run(f"findmnt {table} --json --list --output TARGET", check=False)
        return {each["target"] for each in json.loads(listed.stdout or "{}").get("filesystems", ())}

    for target in sorted(targets("--fstab") - targets("--kernel") - {"/"}):
        if any(PurePosixPath(folder.path).is_relative_to(target) for folder in blank):
            cause = f"/etc/fstab has a disk for {target}, and nothing is mounted there."
            yield Problem(cause, "Mount the new disk there, and run this again.", connection.name)


def _irreplaceable(
    cluster: Cluster, machine: Machine, blank: Sequence[BlankFolder]
) -> Iterator[Problem]:
    lost = [each.path for each in blank if each.service.declared.placement == "master"]
    if machine == cluster.config.platform_master:
        running = (store for store in stores_of(cluster, Progress()) if store.is_running())
        lost += [f"the index of {store.title}" for store in running if not store.has_index()]
    if lost:
        cause = f"No other machine has a copy of what is missing here: {', '.join(lost)}."
        yield Problem(cause, "Restore a backup, with `paictl cluster restore`.", machine.node_name)


def _take_up(cluster: Cluster, machine: Machine, folder: BlankFolder) -> None:
    api, service = cluster.api, folder.service
    assert service.declared.data
    prepare_folder(cluster.fleet[machine.login], folder.path, service.declared.data.owner)
    there = f"spec.nodeName={machine.node_name}"
    found = api.find(POD, labels=f"{SERVICE_LABEL}={service.name}", fields=there)
    # A pod that still runs has the old disk.
    pods = [pod for pod in found if folder.path in _host_paths(pod)]
    remove(api, pods)
    owners = (
        api.get(Kind(owner["apiVersion"], owner["kind"]), owner["name"])
        for pod in pods
        for owner in pod["metadata"].get("ownerReferences", ())
    )
    await_ready(api, service, list(filter(None, owners)), threading.Event())


def _host_paths(pod: Manifest) -> set[str]:
    return {
        each["hostPath"]["path"] for each in pod["spec"].get("volumes", ()) if "hostPath" in each
    }
