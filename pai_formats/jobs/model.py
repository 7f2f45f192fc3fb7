"""The one job model that every kind of job file becomes.

A `Job` is stored for ever: add fields with defaults, never rename one or change its meaning.
"""

import re
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from pai_formats.problems import Problem

MAX_FILE_BYTES = 1_000_000
MAX_TASKS = 10_000
MAX_PORTS = 100
MAX_CODE_BYTES = 95 * 2**20
MAX_UNPACKED_CODE_BYTES = 2**30
MAX_CODE_FILES = 100_000
DEFAULT_PRIORITY = 50
PRIORITY_CLASSES = {"crit": 10, "prod": 30, "test": DEFAULT_PRIORITY, "oppo": 90}
HIDDEN = "******"
SECRET_MARK = re.compile(r"<% \$secrets\.([^\s%]+) %>")

Origin = Literal["openpai-v1", "openpai-v2", "determined"]
Interactive = Literal["notebook", "tensorboard", "shell"]


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Resources(_Frozen):
    """What one task gets."""

    cpus: int
    memory_mib: int
    gpus: int = 0
    shared_memory_mib: int | None = None
    """The size of /dev/shm, counted within `memory_mib`. None leaves it to the platform."""


class Port(_Frozen):
    """A run of consecutive ports that each task of a role may listen on."""

    label: str
    count: int = 1
    first: int | None = None
    """None lets the platform choose."""


class Role(_Frozen):
    """A set of identical tasks."""

    name: str
    """As the user wrote it: not always a valid name in Kubernetes or in a shell."""
    image: str
    script: str
    """For bash, shell options included. Run `JobSecrets.reveal(script)`, not this text."""
    resources: Resources
    tasks: int = 1
    ports: tuple[Port, ...] = ()
    """OpenPAI's files always get `http` and `ssh`."""
    min_failed: int | None = 1
    """This many failed tasks of the role fail the job. None: its failures never do."""
    min_succeeded: int | None = None
    """This many successful tasks of the role end the whole job as succeeded."""
    task_retries: int = 0
    """Restarts of one failed task. Only a job that is not a gang has any."""
    gpu_type: str | None = None
    """A GPU model or a machine type."""
    rdma: bool = False
    """Asks for RDMA devices, which the admin allows per pool."""
    always_pull: bool = False


class Mount(_Frozen):
    storage: str
    """One that the cluster's configuration names."""
    folder: str
    part: str = ""
    """A folder inside the storage, if not all of it."""
    read_only: bool = False


class Job(_Frozen):
    """A job as understood. It holds no secret, so it can be stored and shown."""

    format_version: Literal[1] = 1
    origin: Origin
    """Tasks' environment variables differ by the kind of file."""
    name: str
    roles: tuple[Role, ...]
    """If no role's `min_failed` or `min_succeeded` is met, the job succeeds once all tasks end."""
    virtual_cluster: str = "default"
    pool: str | None = None
    priority: int = Field(default=DEFAULT_PRIORITY, ge=1, le=99)
    """A smaller number goes first."""
    experiment: str = ""
    weight: float = 1
    """A user's experiments share that user's part of a pool by their weights."""
    gang: bool = True
    """Whether all tasks start together or not at all."""
    retries: int | None = 0
    """Restarts of the whole job after a failure of its own. None: no limit."""
    restart_on_success: bool = False
    """For servers: the job runs again whenever it ends, until it is stopped."""
    time_limit_seconds: int | None = None
    idle_timeout_seconds: int | None = None
    interactive: Interactive | None = None
    """What a person opens in it. Such a job starts in their home."""
    environment: dict[str, str] = Field(default_factory=dict)
    """Literal values. The platform's own variables win over these."""
    code_sha256: str | None = Field(default=None, pattern=r"^[0-9a-f]{64}$")
    """An uploaded .tar.gz, whose contents are unpacked into each task's working directory."""
    host_network: bool = False
    """Asks for the machines' own network, which the admin allows per pool."""
    spark: bool = False
    """Its tasks get Spark's settings, and may be the drivers of applications."""
    mounts: tuple[Mount, ...] = ()
    local_copies: tuple[str, ...] = ()
    """Data sets, as OWNER/NAME, that are copied to a task's machine before it starts."""
    trial: str | None = None
    """If it runs an experiment's trial: the JSON that its tasks find at `$PAI_TRIAL_FILE`."""
    code_dir: str = ""
    data_dir: str = ""
    output_dir: str = ""
    """The three are exported as variables. They may hold `$PAI_JOB_NAME` and the like."""
    hdfs_uri: str = ""
    webhdfs_url: str = ""
    """The server sets these two, if the cluster has HDFS."""

    @property
    def task_count(self) -> int:
        return sum(role.tasks for role in self.roles)

    @property
    def gpu_count(self) -> int:
        return sum(role.tasks * role.resources.gpus for role in self.roles)


class RegistryLogin(_Frozen):
    registry: str
    """A host, with its port if it has one: the key of Docker's `auths`."""
    username: str
    password: str = Field(repr=False)


class JobSecrets(_Frozen):
    """What must never be shown back. Kept apart from the job, for a Kubernetes Secret."""

    format_version: Literal[1] = 1
    values: dict[str, str] = Field(default_factory=dict, repr=False)
    """By the path in the scripts' `<% $secrets.PATH %>` marks."""
    registry_logins: tuple[RegistryLogin, ...] = ()

    def reveal(self, script: str) -> str:
        """The script with its secrets filled in, as the task must run it."""
        return SECRET_MARK.sub(lambda mark: self.values.get(mark[1], mark[0]), script)


@dataclass(frozen=True)
class ParsedJob:
    job: Job
    secrets: JobSecrets
    hidden_text: str
    """The file for read-back, with secrets hidden: strict JSON for v1, YAML for v2."""
    warnings: tuple[Problem, ...] = ()
