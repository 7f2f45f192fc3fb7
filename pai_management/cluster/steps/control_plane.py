"""etcd, the API server and their companions, started by kubeadm."""

from collections.abc import Iterator

from pai_management.cluster import kubeadm
from pai_management.cluster.changes import Change, Run
from pai_management.cluster.shell import KUBERNETES_ENVIRONMENT
from pai_management.cluster.target import Host, has_joined
from pai_management.machine_paths import KUBECTL
from pai_management.remote.masters import QUORUM_FIX

_FIX = (
    "Read `journalctl -u kubelet` and /var/log/pods/kube-system_* on the machine, "
    "mend the cause, and run this again."
)


def start_control_plane(host: Host) -> Iterator[Change]:
    if not host.machine.is_control_plane or host.awaits_promotion:
        return
    if not has_joined(host.facts):
        yield Run("run kubeadm init", kubeadm.init_script(host.cluster), _FIX, timeout=360)
    elif host.facts.nodes is None:
        wait = f"""
            deadline=$(($(date +%s) + 90))
            until said=$({KUBECTL} get --raw /readyz --request-timeout=3s 2>&1); do
                [ "$(date +%s)" -lt "$deadline" ] || {{ echo "$said" >&2; exit 1; }}
                sleep 1
            done
        """
        fix = f"{_FIX} {QUORUM_FIX}" if len(host.cluster.config.masters) > 1 else _FIX
        yield Run("get an answer from the API server", KUBERNETES_ENVIRONMENT + wait, fix)
