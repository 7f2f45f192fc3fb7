"""The environment of a task: OpenPAI's variables, and those that frameworks look for."""

import json
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pai_formats.jobs import Job, Role
from pai_platform.hdfs import hadoop_name
from pai_platform.jobs.tasks import RENDEZVOUS, Task

# Linux starts no program with one variable over 128 KiB, or with about 2 MiB of them in all.
MAX_VALUE_BYTES = 120_000
MAX_GROUP_BYTES = 500_000

LEADING_ROLES = ("chief", "master")

_PATH_VARIABLE = re.compile(r"\$(?:\{(PAI_\w+)\}|(PAI_\w+))")


@dataclass(frozen=True)
class Peer:
    task: Task
    address: str
    ports: Mapping[str, Sequence[int]]

    def endpoint(self, label: str) -> str:
        return f"{self.address}:{self.ports.get(label, self.ports[RENDEZVOUS])[0]}"


def own_variables(job: Job, user: str, me: Peer, pod: str) -> dict[str, str]:
    """What can be known before the other tasks have addresses."""
    role, size = me.task.role, me.task.role.resources
    is_v1 = job.origin == "openpai-v1"
    variables = {
        **_each(me.address, "PAI_CONTAINER_HOST_IP", "PAI_CURRENT_CONTAINER_IP"),
        **_each(f"{user}~{job.name}", "PAI_JOB_NAME", "PAI_FRAMEWORK_NAME"),
        **_each(user, "PAI_USER_NAME", "PAI_USERNAME"),
        **_each(job.virtual_cluster, "PAI_VIRTUAL_CLUSTER", "PAI_JOB_VC_NAME"),
        **_each(job.task_count, "PAI_JOB_TASK_COUNT", "PAI_TASKS_NUM"),
        **_each(len(job.roles), "PAI_JOB_TASK_ROLE_COUNT", "PAI_TASK_ROLES_NUM"),
        **_each(len(job.roles), "PAI_TASK_ROLE_COUNT"),
        **_each(role.name, "PAI_CURRENT_TASK_ROLE_NAME", "PAI_TASK_ROLE_NAME"),
        **_each(me.task.index, "PAI_CURRENT_TASK_ROLE_CURRENT_TASK_INDEX"),
        **_each(me.task.index, "PAI_TASK_INDEX", "PAI_TASK_ROLE_INDEX"),
        **_each(role.tasks, "PAI_CURRENT_TASK_ROLE_TASK_COUNT", "PAI_TASK_ROLE_NUM"),
        **_each(size.cpus, "PAI_CURRENT_TASK_ROLE_CPU_COUNT", "PAI_TASK_CPU_NUM"),
        **_each(size.memory_mib, "PAI_CURRENT_TASK_ROLE_MEM_MB", "PAI_TASK_MEM_MB"),
        **_each(size.gpus, "PAI_CURRENT_TASK_ROLE_GPU_COUNT", "PAI_TASK_GPU_NUM"),
        "PAI_CURRENT_TASK_ROLE_SHM_MB": str(shared_memory_mib(role)),
        "PAI_CURRENT_TASK_ROLE_MIN_FAILED_TASK_COUNT": _threshold(job, role.min_failed),
        "PAI_CURRENT_TASK_ROLE_MIN_SUCCEEDED_TASK_COUNT": _threshold(job, role.min_succeeded),
        "PAI_CONTAINER_ID": pod,
        "PAI_DEFAULT_FS_URI": job.hdfs_uri,
        **_own_ports(me),
    }
    if is_v1:
        variables |= {
            "PAI_CODE_DIR": expand_path(job.code_dir, user, job),
            "PAI_DATA_DIR": expand_path(job.data_dir, user, job),
            "PAI_OUTPUT_DIR": expand_path(job.output_dir, user, job),
            "PAI_RESOURCE": _resources(role),
            "APP_ID": pod.rsplit("-", 2)[0],
            "FRAMEWORK_NAME": f"{user}~{job.name}",
        }
    if job.hdfs_uri:
        variables["PAI_WEBHDFS_URI"] = job.webhdfs_url
    if is_v1 or job.hdfs_uri:
        variables["HADOOP_USER_NAME"] = hadoop_name(user)
    return _spellable(variables)


def peer_variables(job: Job, peers: Sequence[Peer]) -> dict[str, str]:
    """The same for all of `peers`. What is too large for an environment is left out."""
    by_role: dict[str, list[Peer]] = defaultdict(list)
    for peer in peers:
        by_role[peer.task.role.name].append(peer)
    names = ",".join(role.name for role in job.roles)
    instances = (f"{role.name}:{index}" for role in job.roles for index in range(role.tasks))
    of_job = _each(names, "PAI_JOB_TASK_ROLE_LIST", "PAI_TASK_ROLE_LIST")
    of_job["PAI_TASK_ROLE_INSTANCES"] = ",".join(instances)

    of_roles: dict[str, str] = {}
    of_tasks: dict[str, str] = {}
    for role in job.roles:
        of_roles |= {
            f"PAI_TASK_ROLE_TASK_COUNT_{role.name}": str(role.tasks),
            f"PAI_RESOURCE_{role.name}": _resources(role),
            f"PAI_MIN_FAILED_TASK_COUNT_{role.name}": _threshold(job, role.min_failed),
            f"PAI_MIN_SUCCEEDED_TASK_COUNT_{role.name}": _threshold(job, role.min_succeeded),
            f"PAI_TASK_ROLE_{role.name}_HOST_LIST": ",".join(
                peer.endpoint("http") for peer in by_role[role.name]
            ),
        }
    for peer in peers:
        task = f"{peer.task.role.name}_{peer.task.index}"
        of_tasks[f"PAI_HOST_IP_{task}"] = peer.address
        for label, ports in _labelled(peer).items():
            of_tasks |= _each(ports, f"PAI_PORT_LIST_{task}_{label}", f"PAI_{task}_{label}_PORT")
    return _spellable(_if_it_fits(of_job) | _if_it_fits(of_roles) | _if_it_fits(of_tasks))


def framework_variables(me: Peer, peers: Sequence[Peer]) -> dict[str, str]:
    """For PyTorch, with or without torchrun, and for TensorFlow."""
    ordered = sorted(peers, key=lambda peer: peer.task.role.name.lower() not in LEADING_ROLES)
    rank = next(i for i, peer in enumerate(ordered) if peer.task.rank == me.task.rank)
    gpus = me.task.role.resources.gpus
    # RANK and WORLD_SIZE count tasks, as one process per task needs. torchrun reads its options
    # from PET_*, starts a process for each GPU, and gives those the ranks of the whole job.
    variables = {
        **_each(ordered[0].address, "MASTER_ADDR", "PET_MASTER_ADDR"),
        **_each(ordered[0].ports[RENDEZVOUS][0], "MASTER_PORT", "PET_MASTER_PORT"),
        **_each(rank, "RANK", "NODE_RANK", "PET_NODE_RANK"),
        **_each(len(peers), "WORLD_SIZE", "PET_NNODES"),
        "PET_NPROC_PER_NODE": str(max(gpus, 1)),
    }
    # Libraries take LOCAL_RANK to mean that their processes have all been started for them.
    if len(peers) > 1 and gpus <= 1:
        variables["LOCAL_RANK"] = "0"
    return variables | _if_it_fits({"TF_CONFIG": _tf_config(me, peers)})


def user_variables(job: Job) -> dict[str, str]:
    """The job file's. They win over the frameworks' variables, but not over the platform's."""
    return {name: value for name, value in job.environment.items() if not is_reserved(name)}


def is_reserved(name: str) -> bool:
    return name.startswith("PAI_") or name == "NVIDIA_VISIBLE_DEVICES"


def shared_memory_mib(role: Role) -> int:
    """Only what is used counts against the task's memory, so by default all of it may be."""
    return role.resources.shared_memory_mib or role.resources.memory_mib


def _tf_config(me: Peer, peers: Sequence[Peer]) -> str:
    role_names = {peer.task.role.name for peer in peers}
    folded = {name.lower() for name in role_names}

    def kind(name: str) -> str:
        # TensorFlow's strategies refuse any name but chief, worker, ps and evaluator.
        if len(role_names) == 1:
            return "worker"
        if len(folded) < len(role_names):
            return name
        return "chief" if name.lower() == "master" and "chief" not in folded else name.lower()

    cluster: dict[str, list[str]] = defaultdict(list)
    for peer in peers:
        cluster[kind(peer.task.role.name)].append(peer.endpoint(RENDEZVOUS))
    task = {"type": kind(me.task.role.name), "index": me.task.index if len(peers) > 1 else 0}
    return json.dumps({"cluster": cluster, "task": task}, separators=(",", ":"))


def _own_ports(me: Peer) -> dict[str, str]:
    labelled = _labelled(me)
    variables = {f"PAI_CONTAINER_HOST_{label}_PORT_LIST": text for label, text in labelled.items()}
    variables["PAI_CONTAINER_HOST_PORT_LIST"] = "".join(f"{k}:{v};" for k, v in labelled.items())
    if http := me.ports.get("http"):
        variables |= _each(http[0], "PAI_CONTAINER_HOST_PORT", "PAI_CURRENT_CONTAINER_PORT")
    if ssh := me.ports.get("ssh"):
        variables["PAI_CONTAINER_SSH_PORT"] = str(ssh[0])
    return variables


def _labelled(peer: Peer) -> dict[str, str]:
    ports = peer.task.role.ports
    return {port.label: ",".join(map(str, peer.ports[port.label])) for port in ports}


def expand_path(path: str, user: str, job: Job) -> str:
    values = {
        "PAI_DEFAULT_FS_URI": job.hdfs_uri,
        "PAI_JOB_NAME": job.name,
        **_each(user, "PAI_USER_NAME", "PAI_USERNAME"),
    }
    return _PATH_VARIABLE.sub(lambda found: values.get(found[1] or found[2], found[0]), path)


def _resources(role: Role) -> str:
    size = role.resources
    return f"{size.gpus},{size.cpus},{size.memory_mib},{size.shared_memory_mib or 0}"


def _threshold(job: Job, count: int | None) -> str:
    if count is not None:
        return str(count)
    return "" if job.origin == "openpai-v1" else "-1"


def _each(value: object, *names: str) -> dict[str, str]:
    return dict.fromkeys(names, str(value))


def _if_it_fits(variables: dict[str, str]) -> dict[str, str]:
    kept = {name: value for name, value in variables.items() if len(value) <= MAX_VALUE_BYTES}
    size = sum(len(name) + len(value) for name, value in kept.items())
    return kept if size <= MAX_GROUP_BYTES else {}


def _spellable(variables: Mapping[str, str]) -> dict[str, str]:
    """A v1 role or port may have a dot or a tilde in its name. No shell variable can."""
    return {re.sub(r"\W", "_", name, flags=re.ASCII): value for name, value in variables.items()}
