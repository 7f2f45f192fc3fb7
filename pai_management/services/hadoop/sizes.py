"""How much of each machine Hadoop takes. Memory is in MiB."""

from dataclasses import dataclass

from pai_management.config import Configuration, Hardware

CONTAINER_STEP = 256
"""YARN hands out memory in multiples of this."""

_SMALLEST_SLICE = 1536
"""Room for one MapReduce master and two tasks."""
_UNSTATED_MEMORY = 8192
_DATA_NODE_MILLICORES = 250


@dataclass(frozen=True)
class Server:
    """One Java process, and what its pod asks of Kubernetes, which the jobs then cannot have."""

    heap: int
    millicores: int = 0
    for_children: int = 0

    @property
    def memory(self) -> int:
        return self.heap + max(256, self.heap // 4) + self.for_children

    @property
    def java_options(self) -> str:
        # On a small machine, a quick start and little memory count for more than the last speed.
        frugal = " -XX:+UseSerialGC -XX:TieredStopAtLevel=1" if self.heap < 1024 else ""
        return f"-Xms32m -Xmx{self.heap}m -XX:+ExitOnOutOfMemoryError{frugal}"


@dataclass(frozen=True)
class MasterSizes:
    name_node: Server
    resource_manager: Server
    job_history: Server


@dataclass(frozen=True)
class WorkerSizes:
    machine_type: str
    yarn_memory: int
    yarn_cores: int
    """Kept from the jobs. With none, YARN runs on up to one core that the jobs leave idle."""
    data_node: Server
    node_manager: Server


def master_sizes(config: Configuration) -> MasterSizes:
    hardware = config.platform_master.hardware
    name_node_heap = config.services.hadoop.name_node_heap_mib or _heap(hardware, 16, 32768)
    return MasterSizes(
        name_node=Server(name_node_heap, millicores=20),
        resource_manager=Server(_heap(hardware, 32, 4096), millicores=20),
        job_history=Server(_heap(hardware, 64, 2048), millicores=10),
    )


def worker_sizes(config: Configuration) -> list[WorkerSizes]:
    """One for each type of worker."""
    types = {m.hardware.name: m.hardware for m in config.machines if m.takes_jobs}
    return [_worker(hardware, config.services.hadoop.yarn_percent) for hardware in types.values()]


def _worker(hardware: Hardware, percent: int) -> WorkerSizes:
    share = (hardware.memory_mib or _UNSTATED_MEMORY) * percent // 100
    memory = max(share - share % CONTAINER_STEP, _SMALLEST_SLICE)
    # Jobs take whole cores, so any fraction would cost them one. Hence the slice is rounded down,
    # and the data node's part comes out of it.
    cores = (hardware.cores or 0) * percent // 100
    for_data_node = _DATA_NODE_MILLICORES if cores else 0
    return WorkerSizes(
        machine_type=hardware.name,
        yarn_memory=memory,
        yarn_cores=cores,
        data_node=Server(_heap(hardware, 64, 4096), for_data_node),
        node_manager=Server(_heap(hardware, 128, 2048), cores * 1000 - for_data_node, memory),
    )


def _heap(hardware: Hardware, divisor: int, most: int) -> int:
    return min(max((hardware.memory_mib or _UNSTATED_MEMORY) // divisor, 256), most)
