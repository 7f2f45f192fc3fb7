"""paictl's own containerd, beside whatever Docker or containerd the machine already runs."""

import json
from collections.abc import Iterator, Mapping

from pai_management.cluster.changes import Change, WriteFile, running_unit
from pai_management.cluster.managed_files import CONTAINERD_SETTINGS, CONTAINERD_UNIT, PROXY
from pai_management.cluster.steps.programs import program_digest
from pai_management.cluster.target import API_NAME, CLUSTER_DOMAIN, Host, Target
from pai_management.machine_paths import (
    BIN,
    CNI_BIN,
    CNI_SETTINGS,
    CONTAINERD_ROOT,
    CONTAINERD_RUN,
    CONTAINERD_SOCKET,
    REGISTRIES,
)

_UNIT = f"""\
[Unit]
Description=containerd for Kubernetes (paictl)
After=network.target local-fs.target

[Service]
Type=notify
Environment=PATH={BIN}:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
EnvironmentFile={PROXY}
ExecStart={BIN}/containerd --config {CONTAINERD_SETTINGS}
Restart=always
RestartSec=2
# Containers outlive a restart of containerd.
KillMode=process
Delegate=yes
OOMScoreAdjust=-999
TasksMax=infinity
LimitNOFILE=1048576
# Jobs inherit this, and NCCL and RDMA pin memory.
LimitMEMLOCK=infinity

[Install]
WantedBy=multi-user.target
"""
_CRI = 'plugins."io.containerd.grpc.v1.cri"'
_RUNC = f"{_CRI}.containerd.runtimes.runc"


def run_containerd(host: Host) -> Iterator[Change]:
    yield from running_unit(
        host.facts,
        CONTAINERD_UNIT,
        _UNIT,
        WriteFile(CONTAINERD_SETTINGS, _toml(_settings(host))),
        WriteFile(PROXY, proxy_environment(host.cluster), mode=0o600),
        programs=[program_digest(host, "containerd")],
    )


def proxy_environment(cluster: Target) -> str:
    """For pulling users' images. Nothing inside the cluster may go through the proxy."""
    kubernetes = cluster.config.kubernetes
    if not (proxy := kubernetes.proxy):
        return ""
    direct = (
        *("localhost", "127.0.0.0/8", "::1", API_NAME, ".svc", f".{CLUSTER_DOMAIN}"),
        *(str(kubernetes.pod_range), str(kubernetes.service_range), cluster.api_address),
        *(name for machine in cluster.machines for name in (machine.address, machine.node_name)),
        *proxy.no_proxy,
    )
    variables = {
        "HTTP_PROXY": proxy.http,
        "HTTPS_PROXY": proxy.https,
        "NO_PROXY": ",".join(dict.fromkeys(direct)),
    }
    return "".join(f"{name}={json.dumps(value)}\n" for name, value in variables.items() if value)


def _settings(host: Host) -> dict[str, dict[str, object]]:
    """In version 2 of the format, which containerd 1.7 and 2 both read."""
    confined = host.facts.in_user_namespace
    # Another vendor's pod network installs itself in the usual places.
    foreign_network = host.cluster.config.kubernetes.pod_network == "none"
    return {
        "": {
            "version": 2,
            "root": CONTAINERD_ROOT,
            "state": CONTAINERD_RUN,
            "imports": [],
            "disabled_plugins": ["io.containerd.internal.v1.opt"],
            "required_plugins": ["io.containerd.grpc.v1.cri"],
        },
        "grpc": {"address": CONTAINERD_SOCKET},
        # Its socket has a fixed path, which the machine's own containerd may hold.
        'plugins."io.containerd.nri.v1.nri"': {"disable": True},
        _CRI: {
            "sandbox_image": host.bundle.images["pause"].reference,
            "enable_cdi": True,
            # The only limit on a pull: this long with no byte arriving.
            "image_pull_progress_timeout": "2m",
            "restrict_oom_score_adj": confined,
            "disable_apparmor": confined,
            "disable_hugetlb_controller": True,
        },
        f"{_CRI}.cni": {
            "bin_dir": "/opt/cni/bin" if foreign_network else CNI_BIN,
            "conf_dir": "/etc/cni/net.d" if foreign_network else CNI_SETTINGS,
        },
        f"{_CRI}.registry": {"config_path": REGISTRIES},
        _RUNC: {"runtime_type": "io.containerd.runc.v2"},
        f"{_RUNC}.options": {
            "BinaryName": f"{BIN}/runc",
            "Root": f"{CONTAINERD_RUN}/runc",
            "SystemdCgroup": True,
            # Machines that share an id range would soon use up its quota of kernel keys.
            "NoNewKeyring": confined,
        },
    }


def _toml(tables: Mapping[str, Mapping[str, object]]) -> str:
    """JSON and TOML spell strings, numbers, booleans and lists alike."""
    return "".join(
        (f"\n[{table}]\n" if table else "")
        + "".join(f"{key} = {json.dumps(value)}\n" for key, value in values.items())
        for table, values in tables.items()
    )
