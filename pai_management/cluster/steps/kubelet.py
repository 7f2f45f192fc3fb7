"""kubelet's unit, and the settings that differ from machine to machine."""

from collections.abc import Iterator
from pathlib import PurePosixPath

import yaml

from pai_management.cluster.changes import Change, WriteFile, running_unit
from pai_management.cluster.managed_files import (
    CONTAINERD_UNIT,
    KUBELET_SETTINGS,
    KUBELET_UNIT,
    NETWORK_UNIT,
)
from pai_management.cluster.shell import PROXY_VARIABLES
from pai_management.cluster.steps.programs import program_digest
from pai_management.cluster.target import Host
from pai_management.machine_paths import BIN

_UNIT = f"""\
[Unit]
Description=Kubernetes node agent (paictl)
Wants={CONTAINERD_UNIT} {NETWORK_UNIT}
After={CONTAINERD_UNIT} {NETWORK_UNIT}
ConditionPathExists=/var/lib/kubelet/config.yaml
StartLimitIntervalSec=0

[Service]
EnvironmentFile=-/var/lib/kubelet/kubeadm-flags.env
UnsetEnvironment={PROXY_VARIABLES}
ExecStart={BIN}/kubelet \\
    --bootstrap-kubeconfig=/etc/kubernetes/bootstrap-kubelet.conf \\
    --kubeconfig=/etc/kubernetes/kubelet.conf \\
    --config=/var/lib/kubelet/config.yaml \\
    --config-dir={PurePosixPath(KUBELET_SETTINGS).parent} \\
    $KUBELET_KUBEADM_ARGS
Restart=always
RestartSec=2

[Install]
WantedBy=multi-user.target
"""
_DISK_SIGNALS = ("nodefs.available", "nodefs.inodesFree", "imagefs.available", "imagefs.inodesFree")


def run_kubelet(host: Host) -> Iterator[Change]:
    settings = WriteFile(KUBELET_SETTINGS, yaml.safe_dump(kubelet_settings(host)))
    programs = [program_digest(host, "kubelet")]
    # Before the machine joins, the unit's condition makes a start do nothing: kubeadm starts it.
    yield from running_unit(host.facts, KUBELET_UNIT, _UNIT, settings, programs=programs)


def kubelet_settings(host: Host) -> dict[str, object]:
    """A drop-in, so that it outlives the cluster-wide file that kubeadm writes at each upgrade."""
    facts = host.facts
    settings: dict[str, object] = {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "resolvConf": facts.resolver_file or "/dev/null",
        "systemReserved": _kept_from_pods(host),
        "evictionHard": {"memory.available": "100Mi", **dict.fromkeys(_DISK_SIGNALS, "5%")},
        "failCgroupV1": False,
        # One job's huge image must not hold up the others, nor many tasks at once be refused.
        "serializeImagePulls": False,
        "registryPullQPS": 0,
    }
    if facts.is_container:
        # The disk and the swap are the host's, and evicting pods here would not relieve them.
        settings["failSwapOn"] = False
        settings["evictionHard"] = {
            "memory.available": "100Mi",
            **dict.fromkeys(_DISK_SIGNALS, "0%"),
        }
        settings["imageGCHighThresholdPercent"] = 100
    if facts.in_user_namespace:
        settings["featureGates"] = {"KubeletInUserNamespace": True}
    return settings


def _kept_from_pods(host: Host) -> dict[str, str]:
    """Whatever exceeds the declared size, and some memory for the system.

    No cores are kept for the system: it gets its share of busy ones, and jobs ask for whole ones.
    """
    declared, facts = host.machine.hardware, host.facts
    memory_mib = min(declared.memory_mib or facts.memory_mib, facts.memory_mib)
    if host.cluster.config.kubernetes.reserve_system_resources:
        memory_mib -= min(max(memory_mib // 20, 256), 4096)
    # In steps, because the kernel's count differs a little from one boot to the next.
    kept_mib = -(-(facts.memory_mib - memory_mib) // 64) * 64
    kept_cores = max(facts.cores - (declared.cores or facts.cores), 0)
    return {"cpu": str(kept_cores), "memory": f"{kept_mib}Mi"}
