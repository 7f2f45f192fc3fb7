"""The keys of OpenPAI's job protocol v2, spelt as the file spells them."""

# ruff: noqa: N815

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field

from pai_formats.documents import Text
from pai_formats.jobs import fields
from pai_formats.jobs.common import OpenSection, Options
from pai_formats.jobs.fields import ANY_CASE, Label, Section, ShellName, Trimmed, Whole, matching
from pai_formats.jobs.model import HIDDEN

PLUGINS = "com.microsoft.pai.runtimeplugin"


def _as_list(value: object) -> object:
    """One item may stand without its dash. A dash before a YAML comment is an empty item."""
    if isinstance(value, list):
        return ["" if item is None else item for item in value]
    return [value] if isinstance(value, str) else value


def _not_hidden(value: object) -> object:
    if value == HIDDEN:
        raise ValueError("this was hidden when the file was read back.", "Put the real value in.")
    return value


def _at_least_one_command(commands: list[str]) -> list[str]:
    if not any(commands):
        raise ValueError("there is no command.", "Say what the tasks run.")
    return commands


Lines = Annotated[list[Trimmed], BeforeValidator(_as_list)]
Threshold = Annotated[Whole, Field(ge=-1)]
Count = Annotated[Whole, Field(ge=0)]


class Auth(Section):
    username: Trimmed = ""
    password: Annotated[Text, BeforeValidator(_not_hidden)] = ""
    registryuri: Trimmed = ""


class Callback(Section):
    event: Literal["taskStarts", "taskSucceeds"]
    commands: Lines


class Prerequisite(Section):
    # Commands may refer to any key, so none is unknown.
    model_config = ConfigDict(extra="allow")

    name: Label = ""
    type: Annotated[Literal["dockerimage", "data", "script", "output"], ANY_CASE]
    uri: Lines = Field(default_factory=list)
    auth: Auth | None = None
    plugin: Label = ""
    require: Lines = Field(default_factory=list)
    callbacks: list[Callback] = Field(default_factory=list)
    failurePolicy: Literal["fail", "ignore"] = "fail"


class Completion(OpenSection):
    minFailedInstances: Threshold = 1
    minSucceededInstances: Threshold = 0


class ContainerOptions(Section):
    shmMB: fields.Mebibytes = 0
    infiniband: bool = False


class ResourcesPerTask(Section):
    cpu: fields.Cpus
    # Less is a slip for gigabytes, and no container would start in it.
    memoryMB: Annotated[Whole, Field(ge=32)]
    gpu: fields.Gpus
    ports: dict[ShellName, fields.PortCount] = Field(default_factory=dict)


class TaskRole(Section):
    instances: fields.TaskCount = 1
    completion: Completion = Field(default_factory=Completion)
    taskRetryCount: Count = 0
    dockerImage: Label
    data: Label = ""
    output: Label = ""
    script: Label = ""
    prerequisites: Lines = Field(default_factory=list)
    extraContainerOptions: ContainerOptions = Field(default_factory=ContainerOptions)
    resourcePerInstance: ResourcesPerTask
    commands: Annotated[Lines, AfterValidator(_at_least_one_command)]


class AroundCommands(Section):
    preCommands: Lines = Field(default_factory=list)
    postCommands: Lines = Field(default_factory=list)


class Deployment(Section):
    name: Label
    taskRoles: dict[str, AroundCommands] = Field(default_factory=dict)


class Defaults(OpenSection):
    virtualCluster: Label = ""
    deployment: Label = ""


class HivedRole(OpenSection):
    skuType: Label = ""
    # The portal writes these beside the same wish in `resourcePerInstance`.
    skuNum: Whole | None = None
    skuNumber: Whole | None = None
    pinnedCellId: Label = ""
    affinityGroupName: Label = ""


class Hived(OpenSection):
    jobPriorityClass: Annotated[Literal["crit", "prod", "test", "oppo"], ANY_CASE] = "test"
    taskRoles: dict[str, HivedRole] = Field(default_factory=dict)


class CommandParameters(OpenSection):
    """Those of the `cmd` plugin. The others have parameters of their own."""

    preCommands: Lines = Field(default_factory=list)
    postCommands: Lines = Field(default_factory=list)


class Plugin(Section):
    plugin: Label
    parameters: CommandParameters = Field(default_factory=CommandParameters)
    taskroles: Lines = Field(default_factory=list)
    failurePolicy: Literal["fail", "ignore"] = "fail"


class Storage(OpenSection):
    name: Label
    mountPath: Annotated[Text, Field(max_length=1024)] = ""


class Extras(OpenSection):
    submitFrom: Text = ""
    gangAllocation: bool = True
    hivedScheduler: Hived = Field(default_factory=Hived)
    storages: list[Storage] = Field(default_factory=list, max_length=100)
    plugins: list[Plugin] = Field(default_factory=list, alias=PLUGINS, max_length=100)
    paictl: Options = Field(default_factory=Options)


class File(Section):
    protocolVersion: Annotated[Text, matching(r"2(\.0)?", "Write `protocolVersion: 2`.")]
    name: Annotated[Text, matching(r"[A-Za-z0-9_-]+", "Use letters, digits, _ and - only.")]
    type: Annotated[Literal["job"], ANY_CASE]
    version: Text = ""
    contributor: Text = ""
    description: Text = ""
    prerequisites: list[Prerequisite] = Field(default_factory=list, max_length=1000)
    parameters: dict[str, Any] = Field(default_factory=dict)
    secrets: Annotated[dict[str, Any], BeforeValidator(_not_hidden)] = Field(default_factory=dict)
    jobRetryCount: Count = 0
    taskRoles: Annotated[dict[ShellName, TaskRole], Field(min_length=1)]
    deployments: list[Deployment] = Field(default_factory=list)
    defaults: Defaults = Field(default_factory=Defaults)
    extras: Extras = Field(default_factory=Extras)
