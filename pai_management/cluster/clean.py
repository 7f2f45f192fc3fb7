"""k8s-clean: takes Kubernetes off the machines."""

from collections.abc import Iterator
from contextlib import ExitStack

from pai_formats.gpus import METRICS_FOLDER
from pai_formats.problems import PaiError
from pai_management import machine_paths as paths
from pai_management.cluster import managed_files
from pai_management.cluster.changes import Run
from pai_management.cluster.facts import Facts
from pai_management.cluster.lock import cluster_lock
from pai_management.cluster.shell import script, script_text
from pai_management.cluster.survey import Survey
from pai_management.cluster.target import API_NAME, CLUSTER_LINKS, ROUTE_PROTOCOL
from pai_management.config.model import Machine
from pai_management.progress import Progress
from pai_management.remote import Fleet, for_each

# Others may keep files in Kubernetes' usual folders, so only these patterns go from them.
_KUBERNETES_FILES = {
    "/var/lib/kubelet": (
        *("pods", "plugins", "plugins_registry", "device-plugins", "pod-resources", "pki"),
        *("checkpoints", "image_manager", "*_state", "kubeadm-flags.env"),
        *("config.yaml", "instance-config.yaml"),
    ),
    "/etc/kubernetes": (
        *("manifests", "pki", "tmp", "admin.conf", "super-admin.conf", "scheduler.conf"),
        *("controller-manager.conf", "kubelet.conf", "bootstrap-kubelet.conf"),
    ),
}
# Removed if nothing is left in them. Each comes before its parent.
_SHARED_FOLDERS = (
    *_KUBERNETES_FILES,
    *("/var/log/containers", "/var/lib/cni/results", "/var/lib/cni"),
    "/usr/libexec/kubernetes/kubelet-plugins/volume/exec",
    "/usr/libexec/kubernetes/kubelet-plugins/volume",
    "/usr/libexec/kubernetes/kubelet-plugins",
    "/usr/libexec/kubernetes",
)
# These are the cluster's alone.
_FOLDERS = (
    paths.STORAGE_RUN,
    paths.CONTAINERD_RUN,
    paths.CONTAINERD_ROOT,
    "/var/log/pods",  # kubelet itself deletes all else in it.
    "/run/paictl-cni",
    "/run/paictl-kubeadm",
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
# The GPU service writes these, among other programs' files.
_GPU_FILES = ("/run/paictl-gpus.json", "/run/cdi/paictl-gpus.json")
_UNITS = managed_files.OPTIONAL_UNITS + managed_files.UNITS


def clean(survey: Survey, fleet: Fleet, progress: Progress, *, erase_bundle: bool) -> None:
    """Cleans every machine that answered, and then reports those that did not."""

    def clean_machine(machine: Machine) -> None:
        if machine in survey.unreachable:
            raise PaiError(*survey.unreachable[machine])
        with progress.step(f"Clean {machine.node_name}"):
            removal = take_kubernetes_off(survey.facts[machine], erase_bundle=erase_bundle)
            removal.apply(fleet[machine.login], progress)

    with ExitStack() as held:
        if any(master in survey.facts for master in survey.config.masters):
            held.enter_context(cluster_lock(survey.config, fleet, "k8s-clean"))
        for_each(survey.config.machines, clean_machine)


def strangers(survey: Survey) -> list[Machine]:
    """Machines whose Kubernetes is not this configuration's: the admin is told before agreeing."""

    def is_stranger(facts: Facts) -> bool:
        if facts.membership:
            return not facts.membership.belongs_to(survey.config)
        signs = ("/etc/kubernetes/", "/etc/rancher/", "/var/snap/microk8s")
        return any(path.startswith(signs) for path in facts.paths)

    return [machine for machine, facts in survey.facts.items() if is_stranger(facts)]


def describe_removal(facts: Facts, *, erase_bundle: bool) -> Iterator[str]:
    """What `take_kubernetes_off` would do. Each line reads on after "would"."""
    if units := [unit for unit in _UNITS if unit in facts.active_units]:
        yield f"end its pods, and stop {', '.join(units)}"
    if links := [link for link in CLUSTER_LINKS if link in facts.link_mtus]:
        yield f"delete {' and '.join(links)}, and the cluster's routes and firewall rules"
    if files := [path for path in managed_files.FILES if path in facts.file_digests]:
        yield f"delete {', '.join(files)}"
    if etcd_data := _etcd_data(facts):
        yield f"erase etcd's data in {etcd_data}"
    yield f"erase Kubernetes' own files in {', '.join(_KUBERNETES_FILES)} and /var/log/containers"
    yield f"erase whatever is in {', '.join((*_folders(erase_bundle), paths.SETTINGS))}"


def take_kubernetes_off(facts: Facts, *, erase_bundle: bool) -> Run:
    """Cleans one machine. It needs no API server, and tells no other machine."""
    patterns = (f"{folder}/{name}" for folder, names in _KUBERNETES_FILES.items() for name in names)
    return Run(
        "take Kubernetes off",
        script_text("erase.sh")
        + script(
            "clean.sh",
            kubelet_unit=managed_files.KUBELET_UNIT,
            units=" ".join(_UNITS),
            files=" ".join(managed_files.FILES + _GPU_FILES),
            kubernetes_files=" ".join(patterns),
            shared_folders=" ".join(_SHARED_FOLDERS),
            folders=" ".join(_folders(erase_bundle)),
            firewalld_zone=managed_files.FIREWALLD_ZONE,
            firewall=paths.FIREWALL,
            links=" ".join(CLUSTER_LINKS),
            route_protocol=ROUTE_PROTOCOL,
            api_name=API_NAME,
            etcd_data=_etcd_data(facts),
            containerd_root=paths.CONTAINERD_ROOT,
            containerd_run=paths.CONTAINERD_RUN,
            install_root=paths.INSTALL_ROOT,
            settings=paths.SETTINGS,
            state=paths.STATE,
        ),
        fix="Mend that (`fuser -vm PATH` names who uses a mount), and run this again.",
        timeout=900,
    )


def _folders(erase_bundle: bool) -> tuple[str, ...]:
    return _FOLDERS + _BUNDLE_FOLDERS if erase_bundle else _FOLDERS


def _etcd_data(facts: Facts) -> str:
    """Empty unless paictl ran an etcd here: another one's data is somebody else's."""
    member = facts.membership
    return member.etcd_data_path if member and member.is_master else ""
