"""Kubernetes from an archive: one master starts on its keys and etcd, and the others follow."""

import json
import secrets
import shlex
from collections.abc import Collection
from datetime import UTC, datetime

from pai_formats.backups.reading import SNAPSHOT
from pai_management.backup.opening import OpenedBackup
from pai_management.backup.shell import script, seconds_to_send
from pai_management.cluster.bootup import MACHINE_STEPS
from pai_management.cluster.changes import Run
from pai_management.cluster.etcd import ETCDUTL
from pai_management.cluster.managed_files import KUBELET_UNIT
from pai_management.cluster.manifests import API_FIX
from pai_management.cluster.shell import KUBERNETES_ENVIRONMENT
from pai_management.cluster.steps.control_plane import start_control_plane
from pai_management.cluster.target import Host
from pai_management.config import Machine
from pai_management.machine_paths import KUBECTL
from pai_management.progress import Progress
from pai_management.remote import Connection

# More than any cluster writes. It grows with the time, so a second restore is ahead of the first.
_REVISIONS_PER_SECOND = 100_000
_LEAST_BUMP = 10**9

RESTART_KUBELET = Run(
    "restart kubelet, which leaves its pods running",
    f"systemctl restart {KUBELET_UNIT}",
    "Read `journalctl -u kubelet` on the machine, mend the cause, and run this again.",
)


def revive_master(
    backup: OpenedBackup, host: Host, connection: Connection, progress: Progress
) -> None:
    """k8s-bootup's own steps. kubeadm takes the authorities and the etcd that it finds."""
    for step in MACHINE_STEPS:
        if step is start_control_plane:
            _plant_keys(backup, connection)
            _plant_etcd(backup, host, connection)
        for change in step(host):
            change.apply(connection, progress)


def forget_pods_of(emptied: Collection[Machine], master: Host) -> Run:
    """etcd remembers these machines as they were: Ready, and with their pods running."""
    gone = {"type": "Ready", "status": "Unknown", "reason": "Restored", "message": "Not joined yet."}
    patch = shlex.quote(json.dumps({"status": {"conditions": [gone]}}))
    lines = []
    for machine in emptied:
        name = shlex.quote(machine.node_name)
        lines.append(
            f"{KUBECTL} delete pods --all-namespaces --field-selector spec.nodeName={name} "
            "--selector 'tier!=control-plane' --force --wait=false >/dev/null"
        )
        if machine != master.machine:
            # kubeadm lets no machine join under the name of a node that is Ready.
            lines.append(
                f"known=$({KUBECTL} get node {name} --ignore-not-found -o name)\n"
                f'[ -z "$known" ] || {KUBECTL} patch "$known" --subresource status -p {patch}'
            )
    text = KUBERNETES_ENVIRONMENT + "\n".join(lines)
    return Run("forget the pods of the emptied machines", text, API_FIX, timeout=900)


def _plant_keys(backup: OpenedBackup, connection: Connection) -> None:
    for name, file in backup.keys.items():
        connection.put(f"/etc/kubernetes/{name}", file.content, file.mode)


def _plant_etcd(backup: OpenedBackup, host: Host, connection: Connection) -> None:
    age = datetime.now(UTC) - backup.archive.header.created_at
    plant = script(
        "plant-etcd.sh",
        etcd_data=host.cluster.config.kubernetes.etcd_data_path,
        name=host.name,
        peer_url=f"https://{host.machine.address}:2380",
        token=secrets.token_hex(8),
        bump=_LEAST_BUMP + _REVISIONS_PER_SECOND * max(int(age.total_seconds()), 0),
    )
    members = backup.archive.members()
    snapshot = next(member for member in members if member.info.name == SNAPSHOT)
    connection.run(
        f"etcdutl={ETCDUTL}\n{plant}",
        stdin=snapshot.content,
        timeout=seconds_to_send(snapshot.info.size),
        doing="restoring etcd's snapshot",
    )
