"""Does this machine's past agree with the cluster that is asked for?"""

from collections.abc import Iterator

from pai_formats.problems import Problem
from pai_management.cluster.facts import CLUSTER_CA, Facts
from pai_management.cluster.survey import Survey
from pai_management.cluster.target import CLUSTER_LINKS, has_joined
from pai_management.config.model import Machine

_CLEAN = "`paictl cluster k8s-clean`"
_OTHER_INSTALLERS = {
    "/usr/lib/systemd/system/kubelet.service": "the kubelet and kubeadm packages",
    "/etc/systemd/system/kubelet.service.d": "the kubelet and kubeadm packages",
    "/etc/rancher/k3s": "k3s",
    "/etc/rancher/rke2": "RKE2",
    "/var/snap/microk8s": "MicroK8s",
}


def check_leftovers(survey: Survey, machine: Machine, facts: Facts) -> Iterator[Problem]:
    if facts.membership:
        return
    others = {what: path for path, what in _OTHER_INSTALLERS.items() if path in facts.paths}
    for what, path in others.items():
        yield Problem(f"It has another Kubernetes ({path}).", f"Remove {what}, and that path.")

    leftovers = [link for link in CLUSTER_LINKS if link in facts.link_mtus]
    leftovers += sorted(
        path
        for path in facts.paths
        if path.startswith("/etc/kubernetes/") or path == "/etc/systemd/system/kubelet.service"
    )
    if leftovers:
        cause = f"An earlier cluster left {', '.join(leftovers)}."
        yield Problem(cause, f"If nobody needs that cluster, run {_CLEAN}.")

    etcd_data = survey.config.kubernetes.etcd_data_path
    if machine.is_control_plane and f"{etcd_data}/member" in facts.paths:
        fix = "Move it away, or choose another `etcd-data-path`."
        yield Problem(f"{etcd_data} holds the data of another etcd.", fix)


def check_fixed_settings(survey: Survey, machine: Machine, facts: Facts) -> Iterator[Problem]:
    if not (member := facts.membership):
        return
    kubernetes = survey.config.kubernetes
    if not member.belongs_to(survey.config):
        whose = "masters are" if len(member.masters) > 1 else "master is"
        cause = f"It belongs to the cluster whose {whose} {', '.join(member.masters)}."
        yield Problem(cause, f"Take it off the list, or take it out of that cluster with {_CLEAN}.")
        return
    settings = {
        "hostip": (member.address, machine.address),
        "nodename": (member.node_name, machine.node_name),
        "service-cluster-ip-range": (member.service_range, str(kubernetes.service_range)),
        "pod-ip-range": (member.pod_range, str(kubernetes.pod_range)),
        "pod-network": (member.pod_network, kubernetes.pod_network),
        "etcd-data-path": (member.etcd_data_path, kubernetes.etcd_data_path),
        "bundle source": (member.bundle_source, kubernetes.bundle.source),
    }
    for key, (was, wanted) in settings.items():
        if was != wanted:
            yield changed_setting(key, was, wanted)


def check_authority(survey: Survey, machine: Machine, facts: Facts) -> Iterator[Problem]:
    master = survey.facts.get(survey.master)
    if not (master and facts.membership and has_joined(facts)):
        return
    if facts.file_digests.get(CLUSTER_CA) != master.file_digests.get(CLUSTER_CA):
        cause = "It joined a control plane that the master no longer has."
        yield Problem(cause, f"Run {_CLEAN}, which keeps the services' data, and then this again.")


def changed_setting(key: str, was: str, wanted: str, where: str = "") -> Problem:
    return Problem(
        f"It was set up with {key} {was}, which cannot be changed to {wanted} in place.",
        f"Change it back, or run {_CLEAN} first, which keeps the services' data.",
        where,
    )
