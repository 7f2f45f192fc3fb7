"""The keys of an experiment file. Those typed `Any` have no effect here: see `unsupported`."""

import math
import re
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from pai_formats.documents import Text
from pai_formats.experiments.model import MAX_TRIALS, Mode
from pai_formats.jobs.fields import (
    ANY_CASE,
    Image,
    Label,
    Section,
    Trimmed,
    Whole,
    matching,
    not_boolean,
)
from pai_formats.metrics import MAX_NAME_LENGTH

MAX_RUNGS = 32

Count = Annotated[Whole, Field(ge=0)]
Length = Annotated[int, Field(ge=1, lt=2**53), BeforeValidator(not_boolean)]
Rungs = Annotated[Whole, Field(ge=1, le=MAX_RUNGS)]
MetricName = Annotated[
    Text, matching(r"[^\x00-\x1f]+", "Give a metric's name, on one line.", MAX_NAME_LENGTH)
]
Variables = Annotated[list[Text], Field(max_length=1000)]
MountPath = Annotated[Text, matching(r"[^\x00-\x1f:]+", "Give a path without `:`.", longest=1000)]


def _mebibytes(size: object) -> int:
    parts = re.fullmatch(
        r"([0-9]{1,15}(?:\.[0-9]{1,9})?) *([kmgt]?)i?b?", str(size).strip().lower()
    )
    if not parts:
        raise ValueError("this is not a size.", "Write a number of bytes, or like 128M or 1.5G.")
    return math.ceil(float(parts[1]) * 1024.0 ** (" kmgt".index(parts[2] or " ") - 2))


class MaxLength(Section):
    batches: Length | None = None
    records: Length | None = None
    epochs: Length | None = None


class SearcherKeys(Section):
    name: Annotated[
        Literal["single", "random", "grid", "adaptive_asha", "async_halving", "tpe"], ANY_CASE
    ]
    metric: MetricName
    smaller_is_better: bool = True
    source_trial_id: Length | None = None
    source_checkpoint_uuid: Label = ""
    max_length: Length | MaxLength | None = None
    max_trials: Annotated[Whole, Field(ge=1, le=MAX_TRIALS)] | None = None
    max_concurrent_trials: Count | None = None
    max_time: Length | None = None
    time_metric: MetricName | None = None
    mode: Annotated[Mode, ANY_CASE] = "standard"
    divisor: Annotated[float, Field(gt=1, le=1000)] = 4
    max_rungs: Rungs = 5
    num_rungs: Rungs | None = None
    bracket_rungs: list[Rungs] = Field(default_factory=list, max_length=MAX_RUNGS)
    stop_once: bool = False
    startup_trials: Count = 10


class Resources(Section):
    slots_per_trial: Annotated[Whole, Field(ge=0, le=100_000)] = 1
    max_slots: Count | None = None
    weight: Annotated[float, Field(gt=0, le=1e6)] = 1
    priority: Annotated[Whole, Field(ge=1, le=99)] | None = None
    resource_pool: Label = ""
    shm_size: Annotated[int, BeforeValidator(_mebibytes)] | None = None
    is_single_node: bool = False
    slots: Any = None
    devices: Any = None
    native_parallel: Any = None
    agent_label: Any = None


class Images(Section):
    cpu: Image | None = None
    cuda: Image | None = None
    gpu: Image | None = None
    rocm: Image | None = None


class VariablesBySlot(Section):
    cpu: Variables | None = None
    cuda: Variables | None = None
    gpu: Variables | None = None
    rocm: Variables | None = None


class RegistryAuth(Section):
    username: Text = ""
    password: Text = ""
    serveraddress: Trimmed = ""
    email: Text = ""
    auth: Any = None
    identitytoken: Any = None
    registrytoken: Any = None


class Environment(Section):
    image: Image | Images = Field(default_factory=Images)
    environment_variables: Variables | VariablesBySlot = Field(default_factory=VariablesBySlot)
    force_pull_image: bool = False
    registry_auth: RegistryAuth = Field(default_factory=RegistryAuth)
    add_capabilities: Any = None
    drop_capabilities: Any = None
    pod_spec: Any = None
    ports: Any = None
    proxy_ports: Any = None


class BindMountKeys(Section):
    host_path: MountPath
    container_path: MountPath
    read_only: bool = False
    propagation: Trimmed = "rprivate"


class CheckpointStorage(Section):
    save_experiment_best: Count = 0
    save_trial_best: Count = 1
    save_trial_latest: Count = 1
    type: Any = None
    host_path: Any = None
    storage_path: Any = None
    propagation: Any = None
    container_path: Any = None
    checkpoint_path: Any = None
    tensorboard_path: Any = None
    bucket: Any = None
    prefix: Any = None
    endpoint_url: Any = None
    access_key: Any = None
    secret_key: Any = None
    container: Any = None
    connection_string: Any = None
    account_url: Any = None
    credential: Any = None


class Reproducibility(Section):
    experiment_seed: Annotated[int, Field(ge=0, lt=2**63)] | None = None


class File(Section):
    name: Label = ""
    description: Annotated[Text, Field(max_length=10_000)] = ""
    labels: list[Label] = Field(default_factory=list, max_length=100)
    workspace: Label = ""
    project: Label = ""
    entrypoint: Trimmed | list[Text]
    hyperparameters: dict[str, Any] = Field(default_factory=dict)
    data: dict[str, Any] = Field(default_factory=dict)
    searcher: SearcherKeys
    resources: Resources = Field(default_factory=Resources)
    environment: Environment = Field(default_factory=Environment)
    bind_mounts: list[BindMountKeys] = Field(default_factory=list, max_length=100)
    checkpoint_storage: CheckpointStorage = Field(default_factory=CheckpointStorage)
    checkpoint_policy: Annotated[Literal["best", "all", "none"], ANY_CASE] = "best"
    max_restarts: Count = 5
    preemption_timeout: Count = 60
    reproducibility: Reproducibility = Field(default_factory=Reproducibility)
    debug: Any = None
    records_per_epoch: Any = None
    perform_initial_validation: Any = None
    optimizations: Any = None
    scheduling_unit: Any = None
    min_validation_period: Any = None
    min_checkpoint_period: Any = None
    profiling: Any = None
    log_policies: Any = None
    retention_policy: Any = None
    integrations: Any = None
    slurm: Any = None
    pbs: Any = None
    data_layer: Any = None
    internal: Any = None
    security: Any = None
    tensorboard_storage: Any = None
