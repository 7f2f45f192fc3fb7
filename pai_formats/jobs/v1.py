"""OpenPAI's first format, JSON, as v0.14 read it."""

# ruff: noqa: N815

import json
from itertools import pairwise
from typing import Annotated

from pydantic import Field

from pai_formats.documents import Document, KeyPath, Text, validate
from pai_formats.jobs import common, fields
from pai_formats.jobs.fields import Label, Section, Trimmed, Whole, matching
from pai_formats.jobs.findings import Findings
from pai_formats.jobs.model import (
    DEFAULT_PRIORITY,
    MAX_TASKS,
    Job,
    JobSecrets,
    ParsedJob,
    Port,
    Resources,
    Role,
)
from pai_formats.problems import PaiError, Problem

_ALWAYS_RESTART = -2
_LAST_PORT = 65_535

_Name = Annotated[Text, matching(r"[A-Za-z0-9._~]+", "Use letters, digits and . _ ~ only.")]
_Threshold = Annotated[Whole, Field(ge=1)]


class _Port(Section):
    label: _Name
    beginAt: Annotated[Whole, Field(ge=0, le=_LAST_PORT)] = 0
    portNumber: fields.PortCount = 1


class _Role(Section):
    null_has_meaning = ("minFailedTaskCount",)

    name: _Name
    taskNumber: fields.TaskCount = 1
    cpuNumber: fields.Cpus = 1
    memoryMB: Annotated[Whole, Field(ge=100)] = 100
    shmMB: fields.Mebibytes = 0
    gpuNumber: fields.Gpus = 0
    portList: list[_Port] = Field(default_factory=list)
    command: Text
    minFailedTaskCount: _Threshold | None = 1
    minSucceededTaskCount: _Threshold | None = None


class _Extras(common.OpenSection):
    paictl: common.Options = Field(default_factory=common.Options)


class _File(Section):
    jobName: Annotated[
        Text, matching(r"(?!\.+$)[A-Za-z0-9._~-]+", "Use letters, digits and - . _ ~ only.")
    ]
    image: fields.Image
    authFile: Trimmed = ""
    dataDir: Trimmed = ""
    outputDir: Trimmed = ""
    codeDir: Trimmed = ""
    virtualCluster: Label = ""
    gpuType: Label = ""
    retryCount: Annotated[Whole, Field(ge=_ALWAYS_RESTART)] = 0
    killAllOnCompletedTaskNumber: Whole | None = None
    taskRoles: Annotated[list[_Role], Field(min_length=1, max_length=MAX_TASKS)]
    jobEnvs: dict[fields.ShellName, Text] = Field(default_factory=dict)
    extras: _Extras = Field(default_factory=_Extras)


def parse_v1(document: Document) -> ParsedJob:
    file = validate(document, _File)
    findings = Findings(document)
    options = file.extras.paictl
    roles = [_role(file, index, findings) for index in range(len(file.taskRoles))]
    common.check_task_count(roles, findings)
    _check_unique([role.name for role in roles], ["taskRoles"], "role", findings)
    _warn_of_what_has_no_effect(file, findings)
    job = Job(
        origin="openpai-v1",
        name=file.jobName,
        roles=tuple(roles),
        virtual_cluster=file.virtualCluster or "default",
        pool=options.pool or None,
        priority=options.priority or DEFAULT_PRIORITY,
        retries=file.retryCount if file.retryCount >= 0 else None,
        restart_on_success=file.retryCount == _ALWAYS_RESTART,
        time_limit_seconds=options.timeLimit,
        idle_timeout_seconds=options.idleTimeout,
        interactive=options.interactive,
        environment=common.environment_of(file.jobEnvs, ["jobEnvs"], findings)
        | common.environment_of(options.env, ["extras", "paictl", "env"], findings),
        code_sha256=options.code,
        host_network=options.hostNetwork,
        spark=options.spark,
        local_copies=tuple(options.localCopies),
        code_dir=file.codeDir,
        data_dir=file.dataDir,
        output_dir=file.outputDir,
    )
    return ParsedJob(job, JobSecrets(), _strict_json(document), findings.conclude())


def _role(file: _File, index: int, findings: Findings) -> Role:
    role = file.taskRoles[index]
    path: KeyPath = ["taskRoles", index]
    _check_role(role, path, findings)
    ports = [
        Port(label=port.label, count=port.portNumber, first=port.beginAt or None)
        for port in role.portList
    ]
    _check_ports(ports, [*path, "portList"], findings)
    gpu_type = file.gpuType or file.extras.paictl.gpuType
    return Role(
        name=role.name,
        image=file.image,
        script=role.command,
        resources=Resources(
            cpus=role.cpuNumber,
            memory_mib=role.memoryMB,
            gpus=role.gpuNumber,
            shared_memory_mib=role.shmMB or None,
        ),
        tasks=role.taskNumber,
        ports=common.with_standard_ports(ports, [*path, "portList"], findings),
        min_failed=role.minFailedTaskCount,
        min_succeeded=role.minSucceededTaskCount,
        gpu_type=gpu_type if gpu_type and role.gpuNumber else None,
        rdma=file.jobEnvs.get("paiAzRDMA", "").lower() == "true",
    )


def _check_role(role: _Role, path: KeyPath, findings: Findings) -> None:
    if not role.command.strip():
        findings.refuse([*path, "command"], "`command` is empty.", "Say what the tasks run.")
    if role.shmMB > role.memoryMB:
        cause = f"`shmMB` is {role.shmMB}, more than the {role.memoryMB} of `memoryMB`."
        findings.refuse([*path, "shmMB"], cause, "Shared memory is part of the task's memory.")
    for key in ("minFailedTaskCount", "minSucceededTaskCount"):
        if (getattr(role, key) or 0) > role.taskNumber:
            cause = f"`{key}` is {getattr(role, key)}, but `taskNumber` is only {role.taskNumber}."
            findings.refuse([*path, key], cause, "Lower it.")
    if not role.name.replace("_", "").isalnum():
        cause = f"In the names of variables, each `.` and `~` of `{role.name}` becomes `_`."
        findings.warn([*path, "name"], cause, "Use letters, digits and _ only.")


def _check_ports(ports: list[Port], path: KeyPath, findings: Findings) -> None:
    _check_unique([port.label for port in ports], path, "port", findings)
    fixed = sorted(
        (port.first, port.first + port.count - 1, index)
        for index, port in enumerate(ports)
        if port.first
    )
    for _, last, index in fixed:
        if last > _LAST_PORT:
            cause = f"The ports of `{ports[index].label}` run past {_LAST_PORT}."
            findings.refuse([*path, index], cause, "Lower `beginAt`.")
    for (_, last, earlier), (first, _, index) in pairwise(fixed):
        if first <= last:
            cause = f"`{ports[earlier].label}` and `{ports[index].label}` both take port {first}."
            findings.refuse([*path, index], cause, "Move one, or set its `beginAt` to 0.")


def _check_unique(names: list[str], path: KeyPath, kind: str, findings: Findings) -> None:
    seen = set()
    for index, name in enumerate(names):
        if name in seen:
            findings.refuse([*path, index], f"A second {kind} is named `{name}`.", "Rename one.")
        seen.add(name)


def _warn_of_what_has_no_effect(file: _File, findings: Findings) -> None:
    if file.authFile:
        cause = "`authFile` is not read, as HDFS keeps no secret: a private image will not pull."
        findings.warn(["authFile"], cause, "Use a v2 job file, whose images take an `auth`.")
    if file.killAllOnCompletedTaskNumber is not None:
        cause = "`killAllOnCompletedTaskNumber` is ignored, as it has been since OpenPAI v0.7."
        fix = "Set `minSucceededTaskCount` on the role whose end should end the job."
        findings.warn(["killAllOnCompletedTaskNumber"], cause, fix)
    if file.jobEnvs.get("isDebug", "").lower() == "true":
        cause = "`isDebug` does not keep a failed task alive."
        findings.warn(["jobEnvs", "isDebug"], cause, "End the command with `|| sleep 3600`.")
    if file.gpuType and not any(role.gpuNumber for role in file.taskRoles):
        cause = "`gpuType` has no effect, as no role asks for a GPU."
        findings.warn(["gpuType"], cause, "Remove it, or set `gpuNumber`.")
    file.extras.warn_of_unknown_keys(["extras"], findings)


def _strict_json(document: Document) -> str:
    try:
        return json.dumps(document.data, indent=2, ensure_ascii=False, allow_nan=False)
    except ValueError:
        cause = "The file has an infinite number or a NaN, which JSON cannot hold."
        raise PaiError(Problem(cause, "Put it in quotes.", document.where(["extras"]))) from None
