"""Kubernetes' own images. The services bring theirs when they start."""

from collections.abc import Iterator

from pai_management.cluster.changes import Change, SendImages
from pai_management.cluster.target import Host

EVERYWHERE = ("pause", "kube-proxy", "coredns")
_CONTROL_PLANE = ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler")
_FLANNEL = ("flannel", "flannel-cni-plugin")


def import_images(host: Host) -> Iterator[Change]:
    names = [*EVERYWHERE]
    if host.machine.is_control_plane:
        names += _CONTROL_PLANE
    if host.cluster.config.kubernetes.pod_network == "flannel":
        names += _FLANNEL
    inventory = host.facts.inventory
    if missing := inventory.missing_images([host.bundle.images[name] for name in names]):
        yield SendImages(missing, inventory)
