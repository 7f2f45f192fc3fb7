"""OpenPAI's job protocol v2, YAML, as v1.8 read it."""

from pai_formats.documents import Document, KeyPath, validate
from pai_formats.jobs import common, v2_schema
from pai_formats.jobs.findings import Findings
from pai_formats.jobs.hiding import hide_secrets
from pai_formats.jobs.model import (
    PRIORITY_CLASSES,
    Job,
    JobSecrets,
    ParsedJob,
    Port,
    Resources,
    Role,
)
from pai_formats.jobs.prerequisites import Prerequisites
from pai_formats.jobs.references import References
from pai_formats.jobs.scripts import ScriptWriter, warn_of_unknown_roles
from pai_formats.jobs.storages import mounts_of
from pai_formats.jobs.v2_schema import PLUGINS

_INSTEAD_OF_PLUGIN = {
    "ssh": "`pai ssh` reaches any task. If tasks must reach each other by SSH, start sshd in them.",
    "git": "Run `git clone` in the commands, or upload the code with `pai job submit --code DIR`.",
    "tensorboard": "Write the logs to $PAI_HOME, and run `pai tensorboard FOLDER`.",
    "teamwise_storage": "List the storages under `extras.storages`.",
}


def parse_v2(document: Document, text: str) -> ParsedJob:
    file = validate(document, v2_schema.File)
    findings = Findings(document)
    references = References(findings)
    prerequisites = Prerequisites(file.prerequisites, findings)
    scripts = ScriptWriter(file, prerequisites, references, findings)
    roles = [
        _role(
            name,
            prerequisites.image(role.dockerImage, ["taskRoles", name, "dockerImage"]),
            scripts.script_of(name),
            file,
            findings,
        )
        for name, role in file.taskRoles.items()
    ]
    common.check_task_count(roles, findings)
    _warn_of_unsupported_extras(file, findings)
    _warn_of_hived_settings(file, findings)
    options = file.extras.paictl
    job = Job(
        origin="openpai-v2",
        name=file.name,
        roles=tuple(roles),
        virtual_cluster=file.defaults.virtualCluster or "default",
        pool=options.pool or None,
        priority=options.priority or PRIORITY_CLASSES[file.extras.hivedScheduler.jobPriorityClass],
        gang=file.extras.gangAllocation,
        retries=file.jobRetryCount,
        time_limit_seconds=options.timeLimit,
        idle_timeout_seconds=options.idleTimeout,
        interactive=options.interactive,
        environment=common.environment_of(options.env, ["extras", "paictl", "env"], findings),
        code_sha256=options.code,
        host_network=options.hostNetwork,
        spark=options.spark,
        local_copies=tuple(options.localCopies),
        mounts=mounts_of(file, findings),
    )
    logins = prerequisites.logins(references)
    warnings = findings.conclude()
    secrets = JobSecrets(values=references.secrets, registry_logins=logins)
    return ParsedJob(job, secrets, hide_secrets(document, text), warnings)


def _role(name: str, image: str, script: str, file: v2_schema.File, findings: Findings) -> Role:
    role, path = file.taskRoles[name], ["taskRoles", name]
    wanted = role.resourcePerInstance
    ports = [Port(label=label, count=count) for label, count in wanted.ports.items()]
    min_failed, min_succeeded = _thresholds(role, [*path, "completion"], findings)
    gang = file.extras.gangAllocation
    if gang and role.taskRetryCount:
        cause = "`taskRetryCount` has no effect, as the job's tasks start and restart together."
        fix = "Use `jobRetryCount`, or set `extras.gangAllocation` to false."
        findings.warn([*path, "taskRetryCount"], cause, fix)
    hived = file.extras.hivedScheduler.taskRoles.get(name)
    gpu_type = (hived and hived.skuType) or file.extras.paictl.gpuType
    return Role(
        name=name,
        image=image,
        script=script,
        resources=Resources(
            cpus=wanted.cpu,
            memory_mib=wanted.memoryMB,
            gpus=wanted.gpu,
            shared_memory_mib=_shared_memory(role, path, findings),
        ),
        tasks=role.instances,
        ports=common.with_standard_ports(ports, [*path, "resourcePerInstance", "ports"], findings),
        min_failed=min_failed,
        min_succeeded=min_succeeded,
        task_retries=0 if gang else role.taskRetryCount,
        gpu_type=gpu_type if gpu_type and wanted.gpu else None,
        rdma=role.extraContainerOptions.infiniband,
    )


def _thresholds(
    role: v2_schema.TaskRole, path: KeyPath, findings: Findings
) -> tuple[int | None, int | None]:
    """In the file 0 stands for the default, and -1 for never."""
    completion = role.completion
    completion.warn_of_unknown_keys(path, findings)
    for key in ("minFailedInstances", "minSucceededInstances"):
        count = getattr(completion, key)
        if count > role.instances:
            cause = f"`{key}` is {count}, which `instances: {role.instances}` can never reach."
            findings.warn([*path, key], cause, "Lower it, or write -1 for never.")
    failed = completion.minFailedInstances or 1
    succeeded = completion.minSucceededInstances or role.instances
    return (failed if failed > 0 else None), (succeeded if succeeded > 0 else None)


def _shared_memory(role: v2_schema.TaskRole, path: KeyPath, findings: Findings) -> int | None:
    shared, memory = role.extraContainerOptions.shmMB, role.resourcePerInstance.memoryMB
    if shared > memory:
        cause = f"`shmMB` is cut to {memory}, as shared memory is part of `memoryMB`."
        findings.warn([*path, "extraContainerOptions", "shmMB"], cause, "Raise `memoryMB`.")
    return min(shared, memory) or None


def _warn_of_unsupported_extras(file: v2_schema.File, findings: Findings) -> None:
    file.defaults.warn_of_unknown_keys(["defaults"], findings)
    file.extras.warn_of_unknown_keys(["extras"], findings)
    for index, plugin in enumerate(file.extras.plugins):
        path: KeyPath = ["extras", PLUGINS, index]
        if plugin.plugin == "cmd":
            warn_of_unknown_roles(plugin.taskroles, [*path, "taskroles"], file, findings)
            plugin.parameters.warn_of_unknown_keys([*path, "parameters"], findings)
            continue
        cause = f"The runtime plugin `{plugin.plugin}` is not supported, so it does not run."
        fix = _INSTEAD_OF_PLUGIN.get(plugin.plugin, "Do its work in the commands.")
        findings.warn(path, cause, fix)


def _warn_of_hived_settings(file: v2_schema.File, findings: Findings) -> None:
    hived, path = file.extras.hivedScheduler, ["extras", "hivedScheduler"]
    hived.warn_of_unknown_keys(path, findings)
    warn_of_unknown_roles(list(hived.taskRoles), [*path, "taskRoles"], file, findings)
    for name, role in hived.taskRoles.items():
        role_path = [*path, "taskRoles", name]
        role.warn_of_unknown_keys(role_path, findings)
        for key in ("pinnedCellId", "affinityGroupName"):
            if getattr(role, key):
                cause = f"`{key}` has no effect, as the scheduler has no HiveD cells or groups."
                fix = "To choose machines, set `skuType` or `extras.paictl.pool`."
                findings.warn([*role_path, key], cause, fix)
