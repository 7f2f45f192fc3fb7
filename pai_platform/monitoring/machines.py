"""How busy each machine and each card is now."""

import json
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from pai_platform.monitoring.prometheus import Prometheus

_Values = dict[str, float]


@dataclass(frozen=True)
class CardLoad:
    index: int
    uuid: str
    is_healthy: bool
    utilization: float | None
    memory_bytes: float | None
    memory_total_bytes: float | None
    temperature_celsius: float | None
    power_watts: float | None


@dataclass(frozen=True)
class MachineLoad:
    name: str
    is_up: bool
    cpu: float | None
    memory: float | None
    disk: float | None
    """Of its fullest file system. All three are between 0 and 1."""
    gpus: tuple[CardLoad, ...]


def machine_loads(prometheus: Prometheus, only: Sequence[str] = ()) -> list[MachineLoad]:
    wanted = json.dumps("|".join(map(re.escape, only)) or ".+")
    machines: dict[str, _Values] = defaultdict(dict)
    cards: dict[str, dict[tuple[int, str], _Values]] = defaultdict(lambda: defaultdict(dict))
    for labels, value in prometheus.now(f'{{__name__=~"pai_(machine|gpu)_.+", machine=~{wanted}}}'):
        name = labels["machine"]
        if "uuid" in labels:
            cards[name][int(labels["index"]), labels["uuid"]][labels["__name__"]] = value
        else:
            machines[name][labels["__name__"]] = value
    return [
        MachineLoad(
            name=name,
            is_up=values.get("pai_machine_up") == 1,
            cpu=values.get("pai_machine_cpu_ratio"),
            memory=values.get("pai_machine_memory_ratio"),
            disk=values.get("pai_machine_disk_ratio"),
            gpus=tuple(_card(*card, readings) for card, readings in sorted(cards[name].items())),
        )
        for name, values in sorted(machines.items())
    ]


def _card(index: int, uuid: str, values: _Values) -> CardLoad:
    return CardLoad(
        index=index,
        uuid=uuid,
        is_healthy=values.get("pai_gpu_healthy") != 0,
        utilization=values.get("pai_gpu_utilization_ratio"),
        memory_bytes=values.get("pai_gpu_memory_bytes"),
        memory_total_bytes=values.get("pai_gpu_memory_total_bytes"),
        temperature_celsius=values.get("pai_gpu_temperature_celsius"),
        power_watts=values.get("pai_gpu_power_watts"),
    )
