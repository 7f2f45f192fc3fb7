"""What an upgrade does to machines beyond k8s-bootup's steps."""

import shlex
import time
from collections.abc import Iterator
from dataclasses import dataclass

import yaml

from pai_formats.problems import PaiError, Problem
from pai_management.bundle.kubernetes_versions import numbers
from pai_management.cluster import kubeadm
from pai_management.cluster.changes import Change, Run, SendFiles, record
from pai_management.cluster.managed_files import APPLIED
from pai_management.cluster.nodes import LIST_NODES, parse_nodes
from pai_management.cluster.preflight.releases import UPGRADE_NOTE
from pai_management.cluster.shell import KUBERNETES_ENVIRONMENT, script
from pai_management.cluster.target import Host
from pai_management.machine_paths import API_PORT, BIN, CTR, KUBECTL
from pai_management.progress import Progress
from pai_management.remote import Connection

_KUBEADM_LOCK = "/run/paictl-kubeadm.lock"
# kubeadm gives each of the four components five minutes, and may then roll them back.
_KUBEADM_SECONDS = 1800
_PATIENCE_SECONDS = 300
_CONTROL_PLANE_DONE = "upgraded-control-plane"
_VERSIONED_IMAGES = ("kube-proxy", "kube-apiserver", "kube-controller-manager", "kube-scheduler")
_DISK_FIX = "Make room on its disk, and run this again."
_KUBEADM_FIX = (
    "Read /etc/kubernetes/tmp/paictl-upgrade.log and `journalctl -u kubelet` on the machine, "
    "mend the cause, and run this again."
)


def _await_own_api_server(answers_in_a_row: int = 1) -> str:
    return f"""{KUBERNETES_ENVIRONMENT}
deadline=$(($(date +%s) + {_PATIENCE_SECONDS})) answers=0
while :; do
    if said=$({KUBECTL} --server https://127.0.0.1:{API_PORT} --request-timeout=5s \\
        get --raw /readyz 2>&1); then
        answers=$((answers + 1))
        [ "$answers" -lt {answers_in_a_row} ] || break
    else
        answers=0
        [ "$(date +%s)" -lt "$deadline" ] || {{ echo "$said" | cut -c 1-400 >&2; exit 1; }}
    fi
    sleep 1
done
"""


# A new kubelet may restart etcd and the API server, some seconds after it has reported Ready.
AWAIT_API_SERVER = Run(
    "get steady answers from its API server",
    _await_own_api_server(answers_in_a_row=15),
    _KUBEADM_FIX,
    _PATIENCE_SECONDS + 120,
)
AWAIT_EARLIER_RUN = Run(
    "wait for the control plane, which an earlier run was upgrading",
    f"[ -e {APPLIED}/{UPGRADE_NOTE} ] || exit 0\nflock {_KUBEADM_LOCK} true\n"
    + _await_own_api_server(),
    _KUBEADM_FIX,
    _KUBEADM_SECONDS + _PATIENCE_SECONDS,
)
NOTE_END = Run(
    "note that the upgrade is complete",
    f"rm -f {APPLIED}/{_CONTROL_PLANE_DONE} {APPLIED}/{UPGRADE_NOTE}",
    _DISK_FIX,
)


def note_beginning(version: str) -> Run:
    # Renamed into place: a full disk must not leave a note without its version.
    note = record(f".{UPGRADE_NOTE}", version) + f"cd {APPLIED}\nmv .{UPGRADE_NOTE} {UPGRADE_NOTE}"
    return Run("note that an upgrade has begun", note, _DISK_FIX)


def install_kubeadm(host: Host) -> Iterator[Change]:
    """Alone, since a newer kubelet must not start, as after a restart, before its API server."""
    wanted = [file for file in host.bundle.files if file.destination == f"{BIN}/kubeadm"]
    if missing := host.facts.inventory.missing_files(wanted):
        yield SendFiles(missing)


def has_upgraded_control_plane(host: Host) -> bool:
    return host.facts.applied.get(_CONTROL_PLANE_DONE) == host.bundle.kubernetes_version


def run_kubeadm(host: Host, *, is_first: bool = False) -> Run:
    """kubeadm reads the node's name from kubelet's certificate, and never guesses the host's."""
    action, version = "apply" if is_first else "node", host.bundle.kubernetes_version
    settings = {
        **({"kubernetesVersion": f"v{version}"} if is_first else {}),
        "imagePullPolicy": "Never",
        # The DNS step upgrades CoreDNS, and the network's proof does more than kubeadm's test job.
        "skipPhases": ["addon/coredns"],
        "ignorePreflightErrors": [
            *kubeadm.ignored_checks(host),
            *("CoreDNSUnsupportedPlugins", "CoreDNSMigration", "CreateJob"),
        ],
    }
    document = {"apiVersion": kubeadm.API_VERSION, "kind": "UpgradeConfiguration", action: settings}
    text = script(
        "kubeadm-upgrade.sh",
        action=action,
        configuration=yaml.safe_dump(document),
        lock=_KUBEADM_LOCK,
    )
    if host.machine.is_control_plane:
        text += _await_own_api_server() + record(_CONTROL_PLANE_DONE, version)
    return Run(f"run kubeadm upgrade {action}", text, _KUBEADM_FIX, _KUBEADM_SECONDS)


def unpin_old_images(host: Host) -> Iterator[Change]:
    current = {host.bundle.images[name].reference for name in _VERSIONED_IMAGES}
    repositories = {reference.rpartition(":")[0] for reference in current}
    pinned = host.facts.inventory.images.keys() - current
    if old := sorted(name for name in pinned if name.rpartition(":")[0] in repositories):
        yield Run(
            "let kubelet delete the old version's images when it needs room",
            f"for name in {shlex.join(old)}; do\n"
            f'    {CTR} images label "$name" io.cri-containerd.pinned= >/dev/null\n'
            "done",
            "Read `journalctl -u paictl-containerd` on the machine, and run this again.",
        )


@dataclass(frozen=True)
class AwaitKubelet:
    """Applied to a master. Until the new kubelet reports, the node shows the old one's state."""

    name: str
    version: str
    summary = "wait until it is Ready"

    def apply(self, connection: Connection, progress: Progress) -> None:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while True:
            listing = connection.run(KUBERNETES_ENVIRONMENT + LIST_NODES, check=False)
            node = parse_nodes(listing.stdout).get(self.name)
            if node and node.is_ready and numbers(node.version) == numbers(self.version):
                return
            if time.monotonic() > deadline:
                cause = f"It is not Ready on Kubernetes {self.version}, and stays closed to jobs."
                fix = "Read `journalctl -u kubelet` on it, mend the cause, and run this again."
                detail = f"{node.version}: {node.message}" if node else listing.stderr.strip()
                raise PaiError(Problem(cause, fix, self.name, detail))
            time.sleep(1)
