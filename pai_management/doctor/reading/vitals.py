"""What is at work on one machine: its units, disks, firewall and control plane."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from pai_management.bundle.inventory import RECEIPT_SUFFIX
from pai_management.cluster.managed_files import OPTIONAL_UNITS, UNITS
from pai_management.cluster.target import API_NAME
from pai_management.doctor.reading.sections import Sections, run_script
from pai_management.machine_paths import API_PORT, CTR, INSTALL_ROOT, KUBECTL
from pai_management.remote import Connection

COMPONENTS = ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler")


@dataclass(frozen=True)
class Unit:
    state: str
    """systemd's ActiveState."""
    setting: str
    """What `systemctl is-enabled` says."""
    has_restarted: bool = False
    """While we looked."""
    is_silent: bool = False
    journal: str = ""


@dataclass(frozen=True)
class FileSystem:
    mount: str
    used_kib: int
    free_kib: int
    used_inodes: int
    free_inodes: int


@dataclass(frozen=True)
class Vitals:
    units: Mapping[str, Unit]
    disks: Mapping[str, FileSystem | str]
    """By folder: what it lies on, or why it cannot be read."""
    mounts: Mapping[str, Sequence[str]]
    """The options of each mount point."""
    api_address: str
    """What the API server's name stands for here."""
    rules: Sequence[str]
    """iptables' rules that drop packets or lead to paictl's chains, as `-t TABLE -A …`."""
    programs: frozenset[str] = frozenset()
    """The paths of those that paictl has installed, whatever has become of them."""
    signs: frozenset[str] = frozenset()
    """Of the control plane. scripts/vitals.sh says when each holds."""
    logs: Mapping[str, str] = field(default_factory=dict)
    """The last lines of each of the control plane's components."""


def read_vitals(connection: Connection, folders: Sequence[str], is_master: bool) -> Vitals:
    return parse_vitals(
        run_script(
            connection,
            "vitals.sh",
            "looking at its units and disks",
            units=" ".join(UNITS + OPTIONAL_UNITS),
            folders="\n".join(folders),
            api_name=API_NAME,
            ctr=CTR,
            receipts=f"{INSTALL_ROOT}/*/.*{RECEIPT_SUFFIX}",
            components=" ".join(COMPONENTS) if is_master else "",
            kubectl=f"{KUBECTL} --server https://127.0.0.1:{API_PORT}",
        )
    )


def parse_vitals(seen: Sections) -> Vitals:
    before, journals = _properties(seen["units-before"]), seen.titled("journal")
    mounts = (line.split() for line in seen["mounts"].splitlines())
    return Vitals(
        units={
            name: Unit(
                state=now["ActiveState"],
                setting=seen[f"setting {name}"],
                has_restarted=now.get("NRestarts") != before.get(name, now).get("NRestarts"),
                is_silent=name in seen["silent"].split(),
                journal=journals.get(name, ""),
            )
            for name, now in _properties(seen["units"]).items()
        },
        disks={folder: _file_system(text) for folder, text in seen.titled("disk").items()},
        mounts={unescape(point): options.split(",") for _, point, _, options, *_ in mounts},
        api_address=seen["api-address"].partition(" ")[0],
        rules=tuple(_rules(seen["rules"])),
        programs=frozenset(
            receipt.replace("/.", "/").removesuffix(RECEIPT_SUFFIX)
            for receipt in seen["receipts"].splitlines()
        ),
        signs=frozenset(seen["signs"].split()),
        logs=seen.titled("log"),
    )


def unescape(path: str) -> str:
    """As in fstab and the kernel's list of mounts."""
    return path.replace("\\040", " ").replace("\\011", "\t").replace("\\134", "\\")


def _properties(text: str) -> dict[str, dict[str, str]]:
    blocks = (dict(re.findall(r"(?m)^(\w+)=(.*)$", block)) for block in text.split("\n\n"))
    return {block["Id"]: block for block in blocks if "Id" in block}


def _file_system(text: str) -> FileSystem | str:
    # One that does not count its inodes shows a dash.
    if not (found := re.fullmatch(r" *(\d+) +(\d+) +(\d+|-) +(\d+|-) (/.*)", text)):
        return text.removeprefix("error: ") or "df fails on it"
    *counts, mount = found.groups()
    return FileSystem(mount, *(int(count.replace("-", "0")) for count in counts))


def _rules(saved: str) -> Iterator[str]:
    table = "filter"
    for line in saved.splitlines():
        if line.startswith("*"):
            table = line[1:]
        else:
            yield f"-t {table} {line}"
