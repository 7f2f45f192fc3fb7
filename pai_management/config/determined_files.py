"""What is read of Determined's master.yaml and agent.yaml, and why the rest is not."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from pai_formats.documents import Document, KeyPath, Text, nearest, read_yaml, validate
from pai_formats.problems import PaiError, Problem
from pai_management.config.agent_keys import VisibleGpus
from pai_management.config.model import SlotType
from pai_management.config.values import Choice, Count, ImageName, Label, Port, Switch

Model = TypeVar("Model", bound="Section")

_NO_SUCH_THING = "paictl has nothing like it."


class Section(BaseModel):
    model_config = ConfigDict(extra="allow", frozen=True, defer_build=True)
    ignored: ClassVar[Mapping[str, str]] = {}
    """Why keys of Determined's are not read. Several are separated by spaces."""

    @model_validator(mode="before")
    @classmethod
    def _tidy(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        return {key: value for key, value in data.items() if value not in (None, "")}

    def not_read(self, document: Document, path: KeyPath = ()) -> Iterator[Problem]:
        """Values are never quoted, since some are passwords."""
        reasons = self.reasons()
        for key in self.model_extra or ():
            guess = nearest(key, [*type(self).model_fields, *reasons])
            unknown = f"Did you mean `{guess}`?" if guess else "It is no key that paictl knows of."
            name = key.partition(":")[0][:60]
            yield Problem(
                f"`{name}` is ignored. {reasons.get(key, unknown)}",
                "",
                document.where([*path, key]),
            )
        for key in type(self).model_fields:
            value = getattr(self, key)
            for index, part in enumerate(value) if isinstance(value, list) else [(None, value)]:
                if isinstance(part, Section):
                    steps = [key] if index is None else [key, index]
                    yield from part.not_read(document, [*path, *steps])

    @classmethod
    def reasons(cls) -> dict[str, str]:
        return {key: reason for keys, reason in cls.ignored.items() for key in keys.split()}


def _scheduler_type(value: object) -> object:
    if str(value).lower() == "round_robin":
        cause = "`round_robin` is gone from Determined since 0.34, and paictl has none."
        raise ValueError(cause, "Write `fair_share` or `priority`.")
    return value.strip().lower() if isinstance(value, str) else value


def _for_every_slot_type(value: object) -> object:
    return dict.fromkeys(("cpu", "cuda", "rocm"), value) if isinstance(value, str) else value


class Scheduler(Section):
    type: Annotated[Literal["fair_share", "priority"], BeforeValidator(_scheduler_type)] = (
        "priority"
    )
    fitting_policy: Annotated[Literal["best", "worst"], Choice] = "best"
    preemption: Switch = False
    default_priority: Annotated[Count, Field(ge=1, le=99)] = 42
    ignored = {"allow_heterogeneous_fits": "Agents of any sizes may share a trial here."}


class Images(Section):
    cpu: ImageName | None = None
    cuda: ImageName | None = None
    gpu: ImageName | None = None
    rocm: ImageName | None = None


class ContainerDefaults(Section):
    image: Annotated[Images, BeforeValidator(_for_every_slot_type)] = Field(default_factory=Images)
    ignored = {
        "shm_size_bytes": "A task may use all its memory as /dev/shm.",
        "network_mode dtrain_network_interface nccl_port_range gloo_port_range": (
            "Each task has an address of its own, with all its ports."
        ),
        "registry_auth": "Put the login under `registry.upstreams`.",
        "bind_mounts": "List the folders under `storages`.",
        "environment_variables startup_hook work_dir force_pull_image preemption_timeout": (
            "Here only an experiment sets such things."
        ),
        "add_capabilities drop_capabilities devices cpu_pod_spec gpu_pod_spec": (
            "All tasks run with the same few rights."
        ),
        "checkpoint_gc_pod_spec log_policies kubernetes slurm pbs": _NO_SUCH_THING,
    }


class ResourceManager(Section):
    type: Annotated[Literal["agent", "kubernetes", "slurm", "pbs"], Choice] = "agent"
    scheduler: Scheduler | None = None
    default_compute_resource_pool: Label | None = None
    default_gpu_resource_pool: Label | None = None
    default_aux_resource_pool: Label | None = None
    default_cpu_resource_pool: Label | None = None
    ignored = {
        "no_default_resource_pools": "There always are default pools.",
        "require_authentication client_ca": "Machines join over SSH.",
        "cluster_name name": "The cluster's name is `cluster.cluster-id`.",
        "metadata": _NO_SUCH_THING,
        "default_namespace namespace max_slots_per_pod slot_type slot_resource_requests "
        "default_scheduler": "paictl runs a Kubernetes of its own.",
    }


class ResourcePool(Section):
    pool_name: Label
    description: Text | None = None
    scheduler: Scheduler | None = None
    task_container_defaults: ContainerDefaults = Field(default_factory=ContainerDefaults)
    ignored = {
        "max_aux_containers_per_agent max_cpu_containers_per_agent": (
            "An agent takes as many tasks as it has cores and memory for."
        ),
        "agent_reconnect_wait agent_reattach_enabled": "Tasks outlive a short loss of contact.",
        "provider": "paictl rents no machines. The pool has only the agents that you give it.",
    }


class MasterFile(Section):
    resource_manager: ResourceManager = Field(default_factory=ResourceManager)
    resource_pools: list[ResourcePool] = Field(default_factory=list, max_length=1000)
    task_container_defaults: ContainerDefaults = Field(default_factory=ContainerDefaults)
    port: Port | None = None
    ignored = {
        "checkpoint_storage": "Checkpoints go where `artifacts` says.",
        "db": "paictl runs a database of its own. Old experiments are not carried over.",
        "cluster_name": "The cluster's name is `cluster.cluster-id`.",
        "security": "Set `tls`, and add the users with `pai user`.",
        "oidc saml scim": "Set `oidc` for single sign-on.",
        "telemetry": "paictl sends none.",
        "launch_error": "What can never start is always refused.",
        "additional_resource_managers": "There is one set of pools.",
        "root log logging observability cache webhooks tensorboard_timeout notebook_timeout "
        "retention_policy feature_switches integrations reserved_ports ui_customization "
        "config_file enable_cors": _NO_SUCH_THING,
    }


class AgentFile(Section):
    agent_id: Label | None = None
    resource_pool: Label = "default"
    visible_gpus: VisibleGpus | None = None
    slot_type: Annotated[SlotType | Literal["gpu"], Choice] = "auto"
    ignored = {
        "master_host master_port container_master_host container_master_port security "
        "agent_reconnect_attempts agent_reconnect_backoff": "The machine has joined already.",
        "label": "Put such agents in a pool of their own.",
        "artificial_slots": "A pool's `cores-per-slot` divides an agent with no cards.",
        "http_proxy https_proxy ftp_proxy no_proxy": "Set `proxy` in the Kubernetes file.",
        "debug log fluent hooks container_auto_remove_disabled container_runtime api_enabled "
        "bind_ip bind_port config_file": _NO_SUCH_THING,
    }


def read_determined_file(file: Path, model: type[Model]) -> tuple[Model, Document]:
    document = read_yaml(file)
    keys = validate(document, model)
    if document.data and not document.data.keys() & {*model.model_fields, *model.reasons()}:
        kind = "a master's" if model is MasterFile else "an agent's"
        cause = f"This has none of the keys of {kind} file."
        raise PaiError(Problem(cause, "Check which file goes with which option.", str(file)))
    return keys, document
