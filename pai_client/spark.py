"""The Spark cluster as its users see it, and how an application's executors fit into it."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from pai_formats.problems import PaiError, Problem

_LEAST_HEAP_MIB = 512  # Spark refuses an executor with under 450 MiB.
_MORE_ROOM = "ask an admin to raise `cores` or `memory` under `spark` in the configuration"


@dataclass(frozen=True)
class Worker:
    address: str
    cores: int
    used_cores: int
    memory_mib: int
    used_memory_mib: int


@dataclass(frozen=True)
class Application:
    id: str
    name: str
    user: str
    state: str
    cores: int


@dataclass(frozen=True)
class SparkCluster:
    url: str
    image: str
    workers: tuple[Worker, ...]
    applications: tuple[Application, ...]

    @classmethod
    def from_json(cls, body: Mapping[str, Any]) -> Self:
        workers = (
            Worker(w["address"], w["cores"], w["usedCores"], w["memoryMib"], w["usedMemoryMib"])
            for w in body["workers"]
        )
        applications = (
            Application(a["id"], a["name"], a["user"], a["state"], a["cores"])
            for a in body["applications"]
        )
        return cls(body["url"], body["image"], tuple(workers), tuple(applications))


@dataclass(frozen=True)
class _Executor:
    cores: int
    memory_mib: int

    def fit_on(self, worker: Worker) -> int:
        return min(worker.cores // self.cores, worker.memory_mib // self.memory_mib)

    def __str__(self) -> str:
        return f"{_count(self.cores, 'core')} and {self.memory_mib} MiB"


def fit_executors(
    workers: Sequence[Worker], given: Mapping[str, str], cluster_size: int | None
) -> dict[str, str]:
    """Completes Spark's properties, and refuses what Spark would wait for without end.

    `cluster_size` asks for that many executors, all at once, with one task slot each.
    """
    if not workers:
        fix = "They may be starting. An admin can see why with `paictl service status -p DIR`."
        raise PaiError(Problem("Spark has no workers.", fix))
    most_cores = _number(given, "spark.cores.max")

    def count(executor: _Executor) -> int:
        room = sum(map(executor.fit_on, workers))
        return min(room, most_cores // executor.cores) if most_cores else room

    sizes = _possible_sizes(workers, given)
    enough = [size for size in sizes if count(size) >= (cluster_size or 1)]
    if not enough:
        raise PaiError(_no_room(workers, sizes[0], count(sizes[0]), cluster_size, most_cores))
    executor = max(
        enough, key=lambda size: (size.cores * (cluster_size or count(size)), size.cores)
    )
    fitted = {"executor.cores": executor.cores, "executor.memory": f"{executor.memory_mib}m"}
    if cluster_size:
        fitted |= {
            "task.cpus": executor.cores,
            "cores.max": executor.cores * cluster_size,
            "executor.instances": cluster_size,
            "dynamicAllocation.enabled": "false",
            "scheduler.minRegisteredResourcesRatio": 1,
        }
    return {**given, **{f"spark.{key}": str(value) for key, value in fitted.items()}}


def _possible_sizes(workers: Sequence[Worker], given: Mapping[str, str]) -> list[_Executor]:
    """The smallest first. Unless it is given, memory goes with the share of a worker's cores."""
    cores, memory = _number(given, "spark.executor.cores"), _mebibytes(given)
    task = _number(given, "spark.task.cpus") or 1
    if cores and cores < task:
        cause = f"A task of {task} cores does not fit into an executor of {cores}."
        raise PaiError(Problem(cause, "Lower spark.task.cpus, or raise --executor-cores."))
    largest = max(task, *(worker.cores for worker in workers))
    per_core = min(worker.memory_mib // worker.cores for worker in workers)
    return [
        _Executor(each, memory or max(each * per_core, _LEAST_HEAP_MIB))
        for each in ([cores] if cores else range(task, largest + 1, task))
    ]


def _no_room(
    workers: Sequence[Worker],
    executor: _Executor,
    slots: int,
    cluster_size: int | None,
    most_cores: int | None,
) -> Problem:
    alike = [(_Executor(w.cores, w.memory_mib), executor.fit_on(w)) for w in workers]
    lines = [
        f"{_count(alike.count((size, room)), 'worker')} of {size} x {_count(room, 'executor')} "
        f"of {executor} = {alike.count((size, room)) * room}"
        for size, room in dict.fromkeys(alike)
    ]
    if most_cores:
        allowed = most_cores // executor.cores
        lines.append(f"spark.cores.max {most_cores} / {executor.cores} an executor = {allowed}")
    if not cluster_size:
        cause = f"Spark has no room for an executor of {executor}."
        return Problem(cause, f"Ask for less, or {_MORE_ROOM}.", detail="\n".join(lines))
    cause = (
        f"A cluster of {cluster_size} needs {_count(cluster_size, 'task slot')} at once, "
        f"parameter servers included, and Spark has {slots}. Each executor is one slot."
    )
    lower = f"Lower the cluster size to {slots}" if slots else "Ask for smaller executors"
    return Problem(cause, f"{lower}, or {_MORE_ROOM}.", detail="\n".join(lines))


def _number(given: Mapping[str, str], key: str) -> int | None:
    if key not in given:
        return None
    if not re.fullmatch(r"[1-9][0-9]{0,5}", given[key]):
        raise PaiError(Problem(f"{given[key]!r} is no number of cores.", "Give 1 or more.", key))
    return int(given[key])


def _mebibytes(given: Mapping[str, str], key: str = "spark.executor.memory") -> int | None:
    if key not in given:
        return None
    size = re.fullmatch(r"([0-9]{1,9}) *(?:([mgt])i?b?)?", given[key].lower())
    mebibytes = int(size[1]) << 10 * "mgt".index(size[2] or "m") if size else 0
    if mebibytes < _LEAST_HEAP_MIB:
        cause = f"{given[key]!r} is no size of {_LEAST_HEAP_MIB} MiB or more."
        raise PaiError(Problem(cause, "Write it like 512m or 4g.", key))
    return mebibytes


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"
