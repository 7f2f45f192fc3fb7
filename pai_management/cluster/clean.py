"""k8s-clean: takes Kubernetes off the machines."""

from contextlib import ExitStack

from pai_formats.gpus import METRICS_FOLDER
from pai_formats.problems import PaiError
from pai_management import machine_paths as paths
from pai_management.cluster import managed_files
from pai_management.cluster.changes import Run
from pai_management.cluster.facts import Facts
from pai_management.cluster.lock import cluster_lock
from pai_management.cluster.shell import script
from pai_management.cluster.survey import Survey
from pai_management.cluster.target import API_NAME, CLUSTER_LINKS, ROUTE_PROTOCOL
from pai_management.config.model import Machine
from pai_management.progress import Progress
from pai_management.remote import Fleet, for_each

_FOLDERS = (
    "/var/lib/kubelet",
    paths.STORAGE_RUN,
    paths.CONTAINERD_RUN,
    paths.CONTAINERD_ROOT,
    "/etc/kubernetes",
    "/var/log/pods",
    "/var/log/containers",
    "/run/paictl-cni",
    "/run/flannel",
    "/var/lib/cni/networks/cbr0",
    "/var/lib/cni/flannel",
    paths.FIREWALL,
    paths.FIREWALL_RUN,
    METRICS_FOLDER,
    managed_files.APPLIED,
)
# Kept without -f, so that the next bootup has nothing to send.
_BUNDLE_FOLDERS = (paths.INSTALL_ROOT, paths.BLOBS)


def clean(survey: Survey, fleet: Fleet, progress: Progress, *, erase_bundle: bool) -> None:
    """Cleans every machine that answered, and then reports those that did not."""

    def clean_machine(machine: Machine) -> None:
        if machine in survey.unreachable:
            raise PaiError(*survey.unreachable[machine])
        with progress.step(f"Clean {machine.node_name}"):
            _removal(survey.facts[machine], erase_bundle).apply(fleet[machine.login], progress)

    with ExitStack() as held:
        if survey.config.master in survey.facts:
            held.enter_context(cluster_lock(survey.config, fleet, "k8s-clean"))
        for_each(survey.config.machines, clean_machine)


def strangers(survey: Survey) -> list[Machine]:
    """Machines whose Kubernetes is not this configuration's: the admin is told before agreeing."""

    def is_stranger(facts: Facts) -> bool:
        if facts.membership:
            return facts.membership.master_address != survey.config.master.address
        signs = ("/etc/kubernetes/", "/etc/rancher/", "/var/snap/microk8s")
        return any(path.startswith(signs) for path in facts.paths)

    return [machine for machine, facts in survey.facts.items() if is_stranger(facts)]


def _removal(facts: Facts, erase_bundle: bool) -> Run:
    member = facts.membership
    # An etcd that paictl did not start may be somebody else's.
    ran_etcd = member and member.address == member.master_address
    return Run(
        "take Kubernetes off",
        script(
            "clean.sh",
            kubelet_unit=managed_files.KUBELET_UNIT,
            units=" ".join(managed_files.UNITS),
            files=" ".join(managed_files.FILES),
            folders=" ".join(_FOLDERS + _BUNDLE_FOLDERS if erase_bundle else _FOLDERS),
            firewalld_zone=managed_files.FIREWALLD_ZONE,
            firewall=paths.FIREWALL,
            links=" ".join(CLUSTER_LINKS),
            route_protocol=ROUTE_PROTOCOL,
            api_name=API_NAME,
            etcd_data=member.etcd_data_path if member and ran_etcd else "",
            containerd_run=paths.CONTAINERD_RUN,
            install_root=paths.INSTALL_ROOT,
            settings=paths.SETTINGS,
            state=paths.STATE,
        ),
        fix="Mend that (`fuser -vm PATH` names who uses a mount), and run this again.",
        timeout=900,
    )
