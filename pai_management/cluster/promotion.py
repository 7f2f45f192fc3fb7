"""Making nodes into further masters. etcd takes one newcomer at a time."""

from collections.abc import Sequence

from pai_management.cluster import etcd, kubeadm
from pai_management.cluster.steps.kubectl import set_up_kubectl
from pai_management.cluster.target import Host, Target
from pai_management.progress import Progress
from pai_management.remote import Fleet

# They travel over SSH. kubeadm's own way would leave a copy of them in the cluster for a while.
_SHARED_KEYS = (
    "ca.crt ca.key sa.key sa.pub front-proxy-ca.crt front-proxy-ca.key etcd/ca.crt etcd/ca.key"
)
_FIX = (
    "Check that the masters reach each other on TCP 2379 and 2380, read "
    "/var/log/pods/kube-system_* on the machine, and run this again."
)


def stale_members(cluster: Target, members: Sequence[etcd.Member]) -> list[etcd.Member]:
    """Those that an interrupted join or a wiped machine left. Each would block every newcomer."""
    joining = {host.machine.address for host in cluster.masters if host.awaits_promotion}
    listed = {master.address for master in cluster.config.masters}
    nodes = cluster.survey.nodes

    def is_stale(member: etcd.Member) -> bool:
        if member.address in joining or member.is_learner:
            return True
        # One that is merely missing from this folder's list may be somebody's master still.
        is_gone = nodes is not None and member.name not in nodes and not member.is_healthy
        return is_gone and member.address not in listed

    return [member for member in members if is_stale(member)]


def remove_stale_members(cluster: Target, fleet: Fleet, progress: Progress) -> None:
    for host in cluster.masters:
        if host.awaits_promotion:
            # A kubeadm whose connection was cut may still be adding its member.
            wait = "flock /run/paictl-kubeadm.lock true"
            fleet[host.machine.login].run(wait, timeout=600, doing="waiting for kubeadm to end")
    master = fleet[cluster.master.machine.login]
    for member in stale_members(cluster, etcd.members(master)):
        with progress.step(f"Take the stale member {member.name} out of etcd"):
            etcd.remove(master, member)


def promote(host: Host, discovery: str, fleet: Fleet, progress: Progress) -> None:
    """Returns once its API server is ready, so that the next one may follow."""
    keys = fleet[host.cluster.master.machine.login].run(
        f"cd /etc/kubernetes/pki\nls {_SHARED_KEYS} >/dev/null\ntar -c {_SHARED_KEYS} | base64",
        doing="reading the cluster's keys",
    )
    connection = fleet[host.machine.login]
    done = connection.run(
        kubeadm.promotion_script(host, discovery),
        stdin=keys.stdout.encode(),
        timeout=900,
        check=False,
        doing="starting a control plane",
    )
    if done.exit_code:
        raise connection.failure("Could not start a control plane.", _FIX, done.stderr)
    set_up_kubectl().apply(connection, progress)
