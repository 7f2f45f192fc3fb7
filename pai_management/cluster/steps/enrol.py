"""Marks the machine as this cluster's. It comes first, so that a re-run knows its own leftovers."""

from collections.abc import Iterator

from pai_management.cluster.changes import Change, WriteFile, outdated
from pai_management.cluster.membership import MEMBERSHIP_FILE, Membership
from pai_management.cluster.target import Host


def enrol(host: Host) -> Iterator[Change]:
    yield from outdated(host.facts, WriteFile(MEMBERSHIP_FILE, membership_of(host).to_json()))


def membership_of(host: Host) -> Membership:
    kubernetes = host.cluster.config.kubernetes
    return Membership(
        masters=tuple(sorted(master.address for master in host.cluster.config.masters)),
        address=host.machine.address,
        node_name=host.name,
        kubernetes_version=host.bundle.kubernetes_version,
        bundle_source=host.bundle.source,
        service_range=str(kubernetes.service_range),
        pod_range=str(kubernetes.pod_range),
        pod_subnet=str(host.pod_subnet),
        pod_network=kubernetes.pod_network,
        etcd_data_path=kubernetes.etcd_data_path,
    )
