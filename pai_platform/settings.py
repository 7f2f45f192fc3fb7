"""What the platform's processes are told about their cluster. paictl writes it as JSON."""

import os
import ssl
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, SecretStr, ValidationError

from pai_formats.problems import PaiError, Problem

DEFAULT_PATH = "/etc/pai/settings.json"
DEFAULT = "default"
"""The name of the virtual cluster that is open to everyone, and of the pool of last resort."""

SELF_TEST_USER = "end-to-end-test"


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Tls(Section):
    certificate_file: Path
    key_file: Path

    def client_context(self) -> ssl.SSLContext:
        """For the platform's own clients, which trust this very certificate and no authority.

        An admin's certificate seldom names the address that they call.
        """
        first, end, _ = self.certificate_file.read_text().partition(ssl.PEM_FOOTER)
        context = ssl.create_default_context(cadata=first[first.index(ssl.PEM_HEADER) :] + end)
        context.check_hostname = False
        context.verify_flags = ssl.VERIFY_X509_PARTIAL_CHAIN
        return context


class Oidc(Section):
    issuer: str
    """The provider's address, under which `.well-known/openid-configuration` is found."""
    client_id: str
    client_secret: SecretStr
    scopes: str = "openid profile email"
    username_claim: str = "preferred_username"
    groups_claim: str = "groups"
    """Its values are matched with the `externalName` of the platform's groups."""


class RateLimits(Section):
    """Zero turns a limit off."""

    failed_logins_per_minute: int = Field(10, ge=0)
    """For one user name from one address. One address may fail five times as often in all."""
    requests_per_minute: int = Field(600, ge=0)
    job_lists_per_minute: int = Field(120, ge=0)
    submissions_per_hour: int = Field(3600, ge=0)


class VirtualCluster(Section):
    capacity: float = Field(0, ge=0)
    """A weight. Its part of the sum of all weights is the guaranteed share."""
    max_capacity: float = Field(100, ge=0, le=100)
    """The percentage of a pool that it may hold, with what it borrows."""
    description: str = ""
    pool: str = DEFAULT
    is_configured: bool = True
    """False for one that an admin has added through the API."""
    is_disabled: bool = False
    """It takes no new jobs."""


class IdleGpus(Section):
    warn_seconds: int = Field(gt=0)
    stop_seconds: int | None = None
    """Like the other, from when the cards fell idle. Unset: jobs are only warned."""
    max_utilization: float = Field(0.02, ge=0, lt=1)
    """A card is idle while it stays at or under this."""


class Pool(Section):
    machines: tuple[str, ...] = ()
    """Node names. The default pool also has every worker that no pool lists."""
    scheduler: Literal["fair-share", "priority"] = "fair-share"
    fit: Literal["best", "worst"] = "best"
    max_gpus_per_user: int | None = Field(None, ge=0)
    allow_host_network: bool = False
    rdma_resource: str | None = None
    """The extended resource that gives a task RDMA devices. Unset: none are allowed."""
    preemption: bool = True
    preemption_warning_seconds: int = Field(60, ge=0)
    minimum_run_seconds: int = Field(0, ge=0)
    """A job is not preempted before it has held its place this long."""
    description: str = ""
    default_priority: int | None = Field(None, ge=1, le=99)
    default_images: dict[Literal["cpu", "cuda", "rocm"], str] = {}
    """By the type of slot. Like the priority, they are for trials whose file names none."""
    cores_per_slot: int = Field(1, ge=1)
    """On agents with no cards."""
    idle_gpus: IdleGpus | None = None
    task_disk_limit_mib: int | None = Field(None, gt=0)
    """What a task may write to its machine's own disk."""


class DefaultPools(Section):
    compute: str = DEFAULT
    aux: str = DEFAULT
    """For what needs no slot."""


class Agent(Section):
    """A machine, or a part of one, in one pool. A worker with no agent listed is one itself."""

    machine: str
    pool: str = DEFAULT
    slot_type: Literal["auto", "cuda", "rocm", "cpu", "none"] = "auto"
    gpu_resource: str | None = None
    """Under which kubelet offers its cards. Unset: its maker's, with all the machine's cards."""
    share: int = Field(1, ge=1)
    """A weight, by which the agents of a machine divide its cores and memory."""
    is_enabled: bool = True


class JobTimeouts(Section):
    image_failure_seconds: int = Field(30, ge=0)
    """How long an image may keep failing to pull before its job fails."""
    start_seconds: int = Field(900, gt=0)
    """From a task's placement to its start. A pull that makes progress may take longer."""
    pull_seconds: int = Field(12 * 3600, gt=0)
    """Even a pull that still trickles ends after this, since its task holds GPUs meanwhile."""
    machine_lost_seconds: int = Field(120, ge=0)
    """How long a machine may be not ready before its tasks run again elsewhere."""
    stop_grace_seconds: int = Field(30, ge=1)
    """Between SIGTERM and SIGKILL."""


class NamedStorage(Section):
    claim: str
    """The volume claim in the jobs' namespace."""
    path: str
    nfs_server: str | None = None
    read_only: bool = False
    groups: tuple[str, ...] = ()
    """Whose members may mount it, besides admins. Empty: everyone."""


class Storage(Section):
    mount: Path = Path("/run/paictl-storage/mount")
    """Where the storage service mounts the shared files, on every machine."""
    is_built_in: bool = True
    """False for a file system of the admin's."""
    quota_bytes: int = Field(100 * 2**30, ge=0)
    named: dict[str, NamedStorage] = {}
    copies_claim: str = "pai-local-copies"


class Bucket(Section):
    endpoint: str
    name: str
    prefix: str = ""
    region: str = "us-east-1"
    access_key: str
    secret_key: SecretStr


class Hdfs(Section):
    is_configured: bool = False
    """HDFS may also run without this, when started by name, or be stopped in spite of it."""
    uri: str = "hdfs://127.0.0.1:9000"
    webhdfs_url: str = "http://127.0.0.1:9870"
    superuser: str = "hadoop"
    replication: int = 1


class Spark(Section):
    ui_port: int = 7080
    """On the master's loopback. Spark is on if its master answers there."""
    image: str = "pai.internal/spark"


class Monitoring(Section):
    url: str = "http://127.0.0.1:9091"
    username: str = "monitor"
    password: SecretStr = SecretStr("")
    """Of Prometheus. A process that is not given it takes Prometheus to be off."""
    scrape_token: SecretStr = SecretStr("")
    """With which Prometheus reads the REST server's `/metrics`."""
    scrape_seconds: int = Field(15, gt=0)


class KnownService(Section):
    description: str = ""
    is_enabled: bool = True
    """False for an optional one that the configuration does not ask for."""
    result_config_map: str | None = None


class Settings(Section):
    cluster_id: str = "pai"

    # The portal is given none of these four.
    database_url: SecretStr = SecretStr("")
    """`postgresql://user:password@host:port/database`, with the password percent-encoded."""
    token_secret: SecretStr = SecretStr("")
    admin_password: SecretStr = SecretStr("")
    self_test_password: SecretStr = SecretStr("")
    """Of the ordinary user `end-to-end-test`, who exists only if this is set."""

    admin_username: str = "admin"
    admin_password_location: str = ""
    """Where the admin's password is written down. The login page shows this."""
    token_lifetime_seconds: int = Field(7 * 24 * 3600, ge=60)
    """The longest that a login may last."""
    anonymous_reads: bool = False
    rate_limits: RateLimits = RateLimits()
    tls: Tls | None = None
    oidc: Oidc | None = None

    listen_address: str = "0.0.0.0"
    api_port: int = 9186
    portal_port: int = 9286
    gateway_port: int = 80
    dashboard_port: int = 9090
    notebook_port: int = 9288
    api_url: str = "http://127.0.0.1:9186"
    """Where job pods, the portal and the self-test reach the REST server."""

    browser_libraries: Path = Path("/usr/share/javascript")
    artifact_folder: Path = Path("/var/lib/pai")
    artifact_bucket: Bucket | None = None
    """Where artifacts move from that folder, once they are complete."""
    storage: Storage = Storage()
    hdfs: Hdfs = Hdfs()
    spark: Spark = Spark()
    monitoring: Monitoring = Monitoring()
    dashboard_key: SecretStr = SecretStr("")
    """With which the dashboard adds to the REST server's audit log."""
    known_services: dict[str, KnownService] = {}
    """Only the dashboard is told."""
    namespace: str = "pai"
    job_namespace: str = "pai-jobs"
    default_job_image: str = "docker.io/paictl/python:bundled"
    virtual_clusters: dict[str, VirtualCluster] = {DEFAULT: VirtualCluster(capacity=100)}
    pools: dict[str, Pool] = {DEFAULT: Pool()}
    default_pools: DefaultPools = DefaultPools()
    agents: dict[str, Agent] = {}
    log_limit_bytes: int = Field(256 * 2**20, gt=0)
    """For each attempt of each task."""
    time_limit_seconds: int | None = Field(None, gt=0)
    """The longest that any job may run."""
    job_timeouts: JobTimeouts = JobTimeouts()
    self_test_interval_seconds: int = Field(1800, gt=0)


def load_settings() -> Settings:
    path = Path(os.environ.get("PAI_SETTINGS", DEFAULT_PATH))
    fix = "Run `paictl service refresh`, which writes this file."
    try:
        return Settings.model_validate_json(path.read_bytes())
    except OSError as error:
        raise PaiError(Problem(f"Cannot be read: {error.strerror}.", fix, str(path))) from None
    except ValidationError as error:
        # Pydantic's own text quotes the input, which holds secrets.
        causes = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}." for e in error.errors())
        raise PaiError(*(Problem(cause, fix, str(path)) for cause in causes)) from None
