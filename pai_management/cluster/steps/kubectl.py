"""kubectl on each master, for root and for the admin's account."""

from collections.abc import Iterator

from pai_management.cluster.changes import Change, Run, fingerprint, record
from pai_management.cluster.shell import script
from pai_management.cluster.target import Host
from pai_management.machine_paths import ADMIN_KUBECONFIG, BIN


def offer_kubectl(host: Host) -> Iterator[Change]:
    has_credentials = host.machine.is_control_plane and not host.awaits_promotion
    if has_credentials and "kubectl" not in host.facts.applied:
        yield set_up_kubectl()


def set_up_kubectl() -> Run:
    return Run(
        "set up kubectl",
        script("offer-kubectl.sh", bin=BIN, kubeconfig=ADMIN_KUBECONFIG)
        + record("kubectl", fingerprint()),
        fix="Make /usr/local/bin writable, then run this again.",
    )
