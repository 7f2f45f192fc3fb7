"""A cluster's configuration with every default filled in, whichever spelling its files used."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from ipaddress import IPv4Network
from pathlib import Path
from typing import Literal

from pai_formats.gpus import AMD_RESOURCE, NVIDIA_RESOURCE, Share, agent_resource
from pai_formats.problems import Problem

PodNetwork = Literal["vxlan", "host-gw", "flannel", "none"]
BundleSource = Literal["packages", "upstream"]
GpuVendor = Literal["nvidia", "amd"]
SlotType = Literal["auto", "cuda", "rocm", "cpu", "none"]

_GPU_VENDORS: dict[str, GpuVendor] = {NVIDIA_RESOURCE: "nvidia", AMD_RESOURCE: "amd"}
_SERVICE_RANGE = IPv4Network("10.254.0.0/16")
_POD_RANGE = IPv4Network("10.244.0.0/16")


@dataclass(frozen=True)
class Login:
    """How to reach a machine. What is unset comes from `~/.ssh/config` and ssh's defaults."""

    host: str
    port: int | None = None
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    """For SSH, for sudo, and as the key's passphrase."""
    key_file: Path | None = None
    jump: "Login | None" = None
    known_hosts: Path | None = None
    origin: str = field(default="", compare=False)
    """The `file:line` that lists the machine."""


@dataclass(frozen=True)
class Gpus:
    model: str
    count: int
    resource: str = "nvidia.com/gpu"


@dataclass(frozen=True)
class Hardware:
    """A machine type. Kubernetes is offered no more than this, whatever the machine has."""

    name: str
    cores: int | None
    memory_mib: int | None
    """Both are None where OpenPAI's files do not say: Kubernetes is then offered everything."""
    os: str = ""
    architecture: str = "amd64"
    disk_gib: int | None = None
    gpus: Gpus | None = None


@dataclass(frozen=True)
class Machine:
    hostname: str
    """What the machine is expected to call itself, in lower case."""
    node_name: str
    address: str
    """The IPv4 address that the other machines use."""
    login: Login
    hardware: Hardware
    is_control_plane: bool
    is_platform_master: bool
    takes_jobs: bool
    takes_drivers: bool = True

    @property
    def gpu_vendor(self) -> GpuVendor | None:
        """Of the cards that jobs get here. Any other resource is left to the admin's own plugin."""
        gpus = self.hardware.gpus
        return _GPU_VENDORS.get(gpus.resource) if gpus and self.takes_jobs else None

    @property
    def roles(self) -> tuple[str, ...]:
        is_master = self.is_control_plane or self.is_platform_master
        return ("master",) * is_master + ("worker",) * self.takes_jobs


@dataclass(frozen=True)
class Agent:
    """A worker, or a part of one, in one pool."""

    id: str
    machine: str
    """Its node name."""
    pool: str
    slot_type: SlotType = "auto"
    visible_gpus: tuple[str, ...] | None = None
    share: int = 1
    is_enabled: bool = True
    is_listed: bool = False
    """False for a worker that is an agent only because none is listed for it."""

    @property
    def takes_cards(self) -> bool:
        return self.slot_type not in ("cpu", "none")


@dataclass(frozen=True)
class SeenMachine:
    """What SSH found on a machine of the quick-start file."""

    login: Login
    hostname: str
    address: str
    cores: int
    memory_mib: int
    disk_gib: int | None
    os: str
    architecture: str
    gpus: Gpus | None


@dataclass(frozen=True)
class Proxy:
    http: str | None = None
    https: str | None = None
    no_proxy: tuple[str, ...] = ()


@dataclass(frozen=True)
class BundleSettings:
    source: BundleSource = "packages"
    kubernetes_version: str | None = None
    """Without a leading v. Unset: the lock file's, or else the source's default."""
    registry_mirror: str | None = None
    download_mirror: str | None = None
    nvidia_mirror: str | None = None


@dataclass(frozen=True)
class KubernetesSettings:
    service_range: IPv4Network = _SERVICE_RANGE
    pod_range: IPv4Network = _POD_RANGE
    pod_network: PodNetwork = "vxlan"
    upstream_dns: tuple[str, ...] = ()
    """Empty: each machine's own resolvers."""
    api_address: str | None = None
    """What the API server's name points to (`load-balance-ip`). Unset: the masters."""
    etcd_data_path: str = "/var/lib/etcd"
    reserve_system_resources: bool = True
    renews_certificates: bool = True
    proxy: Proxy | None = None
    bundle: BundleSettings = BundleSettings()


@dataclass(frozen=True)
class TypedSecrets:
    """Those that the admin wrote in services-configuration.yaml."""

    admin_password: str | None = field(default=None, repr=False)
    admin_password_origin: str = field(default="", compare=False)
    jwt_secret: str | None = field(default=None, repr=False)
    jwt_secret_origin: str = field(default="", compare=False)
    oidc_client_secret: str | None = field(default=None, repr=False)
    smtp_password: str | None = field(default=None, repr=False)
    webhook_url: str | None = field(default=None, repr=False)
    heartbeat_url: str | None = field(default=None, repr=False)


@dataclass(frozen=True)
class TlsSettings:
    certificate_file: Path | None = None
    key_file: Path | None = None
    """Both unset: paictl generates them."""
    names: tuple[str, ...] = ()
    """What a generated certificate is valid for, besides the master's name and address."""


@dataclass(frozen=True)
class Upstream:
    """Another registry, which jobs' images may come from."""

    host: str
    """As images' names begin."""
    url: str
    is_cached: bool = False
    mirrors: tuple[str, ...] = ()
    username: str = ""
    password: str = field(default="", repr=False)
    ca_file: Path | None = None


@dataclass(frozen=True)
class RegistrySettings:
    port: int = 9386
    upstreams: tuple[Upstream, ...] = ()


@dataclass(frozen=True)
class Source:
    """A folder of the machines' own, or an NFS server's."""

    path: str
    nfs_server: str | None = None


@dataclass(frozen=True)
class StorageSettings:
    folders: Mapping[Machine, tuple[str, ...]] = field(default_factory=dict)
    """Where SeaweedFS keeps the files' contents: a folder on each disk."""
    existing: Source | None = None

    @property
    def is_replicated(self) -> bool:
        return len(self.folders) > 1


@dataclass(frozen=True)
class ArtifactSettings:
    store: str = "master"
    bucket: Mapping[str, object] | None = field(default=None, repr=False)
    """Of an outside S3, as the platform's settings have it, with the secret key."""


@dataclass(frozen=True)
class BackupSettings:
    schedule: Mapping[str, object] = field(repr=False)
    """As the service `backup` reads it, with the password or the secret key."""
    key_file: Path | None = None


@dataclass(frozen=True)
class HadoopSettings:
    is_enabled: bool = False
    replication: int = 1
    yarn_percent: int = 10
    name_node_heap_mib: int | None = None
    properties: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class DriverSettings:
    installs: bool = True
    branch: int | None = None
    runs_plugin: bool = True


@dataclass(frozen=True)
class ServiceSettings:
    cluster_id: str = "pai"
    data_path: str = "/datastorage"
    sections: Mapping[str, Mapping[str, object]] = field(default_factory=dict)
    """By service name, in today's spelling, with defaults. Secrets are not among them."""
    platform: Mapping[str, object] = field(default_factory=dict)
    """What the configuration decides of the platform's settings.json, less secrets and TLS."""
    pool_names: tuple[str, ...] = ()
    agents: tuple[Agent, ...] = ()
    tls: TlsSettings | None = None
    typed_secrets: TypedSecrets = TypedSecrets()
    storage: StorageSettings = field(default_factory=StorageSettings)
    artifacts: ArtifactSettings = ArtifactSettings()
    registry: RegistrySettings = RegistrySettings()
    drivers: DriverSettings = DriverSettings()
    hadoop: HadoopSettings = field(default_factory=HadoopSettings)
    monitoring: Mapping[str, Mapping[str, object]] = field(default_factory=dict)
    """Those services' sections, even where an admin's own service has taken the name."""
    cuda_versions: tuple[str, ...] = ()
    """For which there are variants of the job images."""
    backup: BackupSettings | None = None


@dataclass(frozen=True)
class Configuration:
    folder: Path
    machines: tuple[Machine, ...]
    kubernetes: KubernetesSettings = KubernetesSettings()
    services: ServiceSettings = ServiceSettings()
    warnings: tuple[Problem, ...] = ()

    @property
    def masters(self) -> tuple[Machine, ...]:
        """The machines that run Kubernetes' control plane."""
        return tuple(machine for machine in self.machines if machine.is_control_plane)

    @property
    def master(self) -> Machine:
        """The first that is listed. Of several it may be the dead one: see `answering_master`."""
        return self.masters[0]

    @property
    def needs_balancer(self) -> bool:
        return len(self.masters) > 1 and not self.kubernetes.api_address

    @property
    def platform_master(self) -> Machine:
        """The machine that runs the database, the REST server and the portal."""
        return next(machine for machine in self.machines if machine.is_platform_master)

    @property
    def kubeconfig(self) -> Path:
        return self.folder / "kubeconfig"

    @property
    def gpu_vendors(self) -> frozenset[GpuVendor]:
        """Those whose device plugin the `drivers` service runs."""
        vendors = (machine.gpu_vendor for machine in self.machines)
        return frozenset(filter(None, vendors) if self.services.drivers.runs_plugin else ())

    def gpu_shares(self, machine: Machine) -> tuple[Share, ...]:
        """How the machine's cards are divided among its agents."""
        gpus, node = machine.hardware.gpus, machine.node_name
        own = [agent for agent in self.services.agents if agent.machine == node]
        return tuple(
            Share(a.id, agent_resource(a.id) if a.visible_gpus else gpus.resource, a.visible_gpus)
            for a in own or [Agent(node, node, pool="")]
            if gpus and a.is_enabled and a.takes_cards
        )
