"""What OpenPAI 1.x gave to kubespray: config.yaml, and at first master.csv and worker.csv."""

import csv
import io
import re
from pathlib import Path

from pydantic import Field

from pai_formats.documents import Document, Node, read_text
from pai_formats.problems import PaiError, Problem
from pai_management.config.draft import Draft, obsolete, unsupported
from pai_management.config.findings import Findings
from pai_management.config.logins import Account, LoginKeys
from pai_management.config.values import Secret, Switch, Word

_LOOKS_LIKE_ADDRESS = re.compile(r"\d+\.\d+\.")
# Column headings, Excel's note of its separator, and a pasted code fence.
_DECORATION = re.compile(r"(host|name|machine|node)\D* (host)?(ip|addr)\D*|sep=|```\w*", re.I)
_ROW_FIX = "Write `hostname,address` on each line."
_RETIRED = {
    "branch_name docker_image_tag docker_registry_*": obsolete(
        "The bundle brings the platform's images."
    ),
    "enable_docker_cache docker_cache_*": unsupported("paictl runs no registry cache."),
    "docker_data_root docker_config_file_path docker_iptables_enabled openpai_docker_*"
    " worker_default_docker_runtime": obsolete(
        "paictl has its own containerd, and leaves Docker alone."
    ),
    "docker_check resource_check": obsolete("k8s-bootup always checks the machines first."),
    "gpu_type": obsolete("A machine type says which GPUs it has."),
    "enable_hived_scheduler": obsolete("The platform has one scheduler."),
    "enable_marketplace": unsupported("There is no marketplace."),
    "enable_xpu": unsupported("GPUs are given out whole."),
    "gcr_image_repo kube_image_repo quay_image_repo docker_image_repo etcd_image_repo"
    " pod_infra_image_repo kubeadm_download_url hyperkube_download_url": obsolete(
        "Mirrors are `registry-mirror` and `download-mirror` in kubernetes-configuration.yaml."
    ),
    "openpai_kube_network_plugin": obsolete("Set `pod-network` in kubernetes-configuration.yaml."),
    "openpai_kubespray_extra_var kubelet_custom_flags": obsolete("kubespray is not used."),
    "host_daemon_port_*": obsolete("Each task has an address, and so ports, of its own."),
}


class InstallerKeys(LoginKeys):
    username: Account | None = Field(None, alias="user")
    password: Secret | None = None
    key_file: Word | None = Field(None, alias="ssh_key_file_path")
    qos_switch: Switch = True


def read_installer_file(draft: Draft) -> InstallerKeys:
    draft.retire(_RETIRED)
    return draft.read(InstallerKeys)


def read_machine_table(file: Path, role: str, findings: Findings) -> Document:
    """Rows of `hostname,address`, as the machine list that says the same."""
    rows = [row for row in _rows(file) if not _DECORATION.fullmatch(" ".join(row[1]))]
    # A spreadsheet may have put a title above the machines.
    while rows and _is_title(rows[0][1]) and any(map(_has_address, rows[1:10])):
        findings.warn(f"{file}:{rows.pop(0)[0]}", "Taken for a title, so not read.", _ROW_FIX)
    problems = [
        Problem("This row is not a name and an address.", _ROW_FIX, f"{file}:{line}")
        for line, cells in rows
        if len(cells) != 2
    ]
    if problems:
        raise PaiError(*problems)
    machines = [_machine(line, cells, role) for line, cells in rows]
    root = Node(0, {"machine-list": Node(0, machines)})
    return Document(root.plain(), str(file), root)


def _rows(file: Path) -> list[tuple[int, list[str]]]:
    # Neither a name nor an address can hold a separator, so every kind may be taken as one.
    text = re.sub(r"[;\t|]", ",", read_text(file))
    reader = csv.reader(io.StringIO(text), skipinitialspace=True)
    try:
        rows = [(reader.line_num, " ".join(row).partition("#")[0].split()) for row in reader]
    except csv.Error:
        raise PaiError(Problem("This is not CSV.", _ROW_FIX, f"{file}:{reader.line_num}")) from None
    return [(line, cells) for line, cells in rows if cells]


def _has_address(row: tuple[int, list[str]]) -> bool:
    return any(map(_LOOKS_LIKE_ADDRESS.match, row[1]))


def _is_title(cells: list[str]) -> bool:
    # One lone word with a digit is more likely a machine whose address was forgotten.
    if len(cells) <= 2:
        return not re.search(r"\d", "".join(cells))
    return not any(map(_LOOKS_LIKE_ADDRESS.match, cells))


def _machine(line: int, cells: list[str], role: str) -> Node:
    hostname, address = sorted(cells, key=lambda cell: bool(_LOOKS_LIKE_ADDRESS.match(cell)))
    keys = {"hostname": hostname, "hostip": address, role: "true"}
    return Node(line, {key: Node(line, text, text) for key, text in keys.items()})
