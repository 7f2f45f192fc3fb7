"""The list of machines: cluster-configuration.yaml, or OpenPAI's later layout.yaml."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, ClassVar, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from pai_formats.documents import Document, nearest
from pai_management.config.addresses import (
    MAX_MACHINES,
    Address,
    Host,
    Hostname,
    NodeName,
    node_name_for,
)
from pai_management.config.draft import Draft, obsolete, unsupported
from pai_management.config.findings import Findings
from pai_management.config.logins import Account, LoginKeys, make_login
from pai_management.config.model import Gpus, Hardware, Machine
from pai_management.config.values import (
    Choice,
    Cores,
    Count,
    HardwareSize,
    Keys,
    Label,
    Port,
    ResourceName,
    Secret,
    Switch,
    Word,
    as_label,
)

UNDECLARED = Hardware("undeclared", cores=None, memory_mib=None)

_LOGIN_SPELLINGS = {
    "ssh-username": "username",
    "ssh-password": "password",
    "ssh-keyfile-path": "keyfile-path",
}
_ROLE_SPELLINGS = {"prophet-master": "pai-master", "prophet-worker": "pai-worker"}
_DEVICE_SPELLINGS = {
    "computing-device.type": "gpu.resource",
    "computing-device.model": "gpu.type",
    "computing-device.count": "gpu.count",
}


def _of_machines(keys: str) -> str:
    owners = ("default-machine-properties", "machine-list.*")
    return " ".join(f"{owner}.{key}" for key in keys.split() for owner in owners)


_RETIRED = {
    "kubernetes": obsolete("The folder's kubeconfig says where the API server is."),
    "machine-sku.*.dataFolder": obsolete("`data-path` says where data is kept."),
    "machine-sku.*.computing-device": unsupported("A device has a type, a model and a count."),
    _of_machines("etcdid"): obsolete("kubeadm names etcd's members."),
    _of_machines("zkid"): obsolete("Jobs run on Kubernetes, with no ZooKeeper."),
    _of_machines("dashboard"): obsolete("The dashboard runs on the platform's master."),
    _of_machines("docker-data"): obsolete("paictl has its own containerd, and no need of Docker."),
    _of_machines("secret-name ssh-secret-name"): obsolete("SSH keys never enter the cluster."),
    "default-machine-properties.no-drivers": obsolete("Set `drivers.install: false` instead."),
    _of_machines("pai-storage"): unsupported("paictl runs no storage manager."),
    _of_machines("alert-manager watchdog node-exporter no-nodeexporter no-jobexporter"): obsolete(
        "A service's own service.yaml says where it runs."
    ),
}


def _architecture(value: object) -> object:
    name = str(value).strip().lower()
    return {"x86_64": "amd64", "aarch64": "arm64"}.get(name, name)


class CpuKeys(Keys):
    vcore: Cores


class GpuKeys(Keys):
    type: Annotated[Word, AfterValidator(lambda text: as_label(text) or "generic")] = Field(
        "generic", description="What a job's `gpuType` names."
    )
    count: Count
    resource: ResourceName = "nvidia.com/gpu"


class SkuKeys(Keys):
    cpu: CpuKeys
    mem: HardwareSize
    disk: HardwareSize | None = None
    gpu: GpuKeys | None = None
    os: Word = ""
    architecture: Annotated[Literal["amd64", "arm64"], BeforeValidator(_architecture)] = "amd64"


class MachineLoginKeys(LoginKeys):
    username: Account | None = None
    password: Secret | None = None
    port: Port | None = Field(None, alias="sshport")
    key_file: Word | None = Field(None, alias="keyfile-path")


class MachineKeys(MachineLoginKeys):
    # OpenPAI took any other key of a machine as a label, so real files have many.
    only_warns_of_unknown_keys: ClassVar[bool] = True

    hostname: Hostname = Field(description="What the machine calls itself.")
    hostip: Address = Field(description="The address that the other machines use.")
    machine_type: Word | None = Field(None, description="A name under `machine-sku`.")
    nodename: NodeName | None = Field(None, description="Its name in Kubernetes.")
    ssh_host: Host | None = Field(None, description="What SSH connects to, if not `hostip`.")
    k8s_role: Annotated[Literal["master", "worker", "proxy"], Choice] | None = Field(
        None, description="Masters run the control plane. OpenPAI's `proxy` is read as `worker`."
    )
    pai_master: Switch = Field(False, description="Runs the platform's services.")
    pai_worker: Switch = Field(False, description="Takes jobs.")
    no_drivers: Switch = Field(False, description="Never install a GPU driver here.")


class MachineFile(Keys):
    default_machine_properties: MachineLoginKeys | None = None
    machine_sku: dict[Label, SkuKeys] = Field(default_factory=dict)
    machine_list: list[MachineKeys] = Field(min_length=1, max_length=MAX_MACHINES)


@dataclass(frozen=True)
class MachineDefaults:
    """What the entries of a list draw on."""

    login: LoginKeys
    types: Mapping[str, Hardware] = field(default_factory=dict)
    """By name, in lower case."""


def read_defaults(draft: Draft, login: LoginKeys, findings: Findings) -> MachineDefaults:
    return _defaults(_read(draft), MachineDefaults(login), draft.document, findings)


def read_machine_file(
    draft: Draft, outer: MachineDefaults, folder: Path, findings: Findings
) -> list[Machine]:
    """Each machine with the roles that it is given in so many words."""
    file = _read(draft)
    document = draft.document
    defaults = _defaults(file, outer, document, findings)
    skus, shared = defaults.types, defaults.login
    names = [hardware.name for hardware in skus.values()]
    machines = []
    for index, keys in enumerate(file.machine_list):
        origin = document.where(["machine-list", index])
        type_name = (keys.machine_type or "").lower()
        if type_name and type_name not in skus:
            guess = nearest(type_name, names) if len(findings.errors) < 100 else None
            findings.refuse(
                document.where(["machine-list", index, "machine-type"]),
                f"There is no machine type `{keys.machine_type}` under `machine-sku`.",
                f"Did you mean `{guess}`?" if guess else "Add it there.",
            )
        machines.append(
            Machine(
                hostname=keys.hostname.lower(),
                node_name=keys.nodename or node_name_for(keys.hostname),
                address=keys.hostip,
                login=make_login(keys.ssh_host or keys.hostip, keys, shared, folder, origin),
                hardware=skus.get(type_name, UNDECLARED),
                is_control_plane=keys.k8s_role == "master",
                is_platform_master=keys.pai_master,
                takes_jobs=keys.pai_worker,
                takes_drivers=not keys.no_drivers,
            )
        )
    return machines


def _read(draft: Draft) -> MachineFile:
    draft.move(_LOGIN_SPELLINGS, within="default-machine-properties")
    draft.move(_LOGIN_SPELLINGS | _ROLE_SPELLINGS, within="machine-list.*")
    draft.move(_DEVICE_SPELLINGS, within="machine-sku.*")
    draft.retire(_RETIRED)
    return draft.read(MachineFile)


def _defaults(
    file: MachineFile, outer: MachineDefaults, document: Document, findings: Findings
) -> MachineDefaults:
    skus = {
        name.lower(): _hardware(name, keys, document.where(["machine-sku", name]), findings)
        for name, keys in file.machine_sku.items()
    }
    if len(skus) < len(file.machine_sku):
        cause = "Two machine types have names that differ only in case."
        findings.refuse(document.where(["machine-sku"]), cause, "Rename one of them.")
    return MachineDefaults(file.default_machine_properties or outer.login, {**skus, **outer.types})


def _hardware(name: str, keys: SkuKeys, where: str, findings: Findings) -> Hardware:
    if (name, keys.cpu.vcore, keys.mem) == ("GENERIC", 1, 1024):
        cause = "`GENERIC` is what OpenPAI wrote for any machine, so its figures are not read."
        findings.warn(where, cause, "Give the real figures, or generate the folder again.")
        return UNDECLARED
    gpu = keys.gpu
    return Hardware(
        name=name,
        cores=keys.cpu.vcore,
        memory_mib=keys.mem,
        os=keys.os,
        architecture=keys.architecture,
        disk_gib=keys.disk and keys.disk // 1024,
        gpus=Gpus(gpu.type, gpu.count, gpu.resource) if gpu and gpu.count else None,
    )
