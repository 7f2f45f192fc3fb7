"""What some tasks have used over time, on one grid of times for a chart."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from pai_platform.monitoring.prometheus import Labels, Prometheus

Values = list[float | None]


@dataclass(frozen=True)
class CardHistory:
    machine: str
    index: int
    uuid: str
    memory_total_bytes: float | None
    utilization: Values
    memory_bytes: Values


@dataclass(frozen=True)
class TaskHistory:
    cpu_cores: Values
    memory_bytes: Values
    gpus: list[CardHistory]


def time_grid(start: float, end: float, most_points: int, scrape_seconds: int) -> range:
    """In seconds. It lies on multiples of its step, so that a live chart's past holds still."""
    step = scrape_seconds * max(math.ceil((end - start) / (most_points - 2) / scrape_seconds), 1)
    return range(math.ceil(start / step) * step, math.ceil(end / step) * step + 1, step)


def task_histories(
    prometheus: Prometheus, tasks: Sequence[Sequence[str]], times: range
) -> list[TaskHistory]:
    """A task is given as the pods that it has had. Each value sums up the step before its time."""
    task_of = {pod: position for position, pods in enumerate(tasks) for pod in pods}
    window = f'{{pod=~"{"|".join(task_of)}"}}[{times.step}s]'

    def read(summary: str, metric: str) -> dict[int, dict[_Card, dict[int, float]]]:
        query = f"max by (pod, machine, index, uuid) ({summary}_over_time({metric}{window}))"
        found: dict[int, dict[_Card, dict[int, float]]] = defaultdict(lambda: defaultdict(dict))
        for labels, values in prometheus.over(query, times):
            found[task_of[labels["pod"]]][_card_of(labels)] |= values
        return found

    def on_grid(values: dict[int, float]) -> Values:
        return [round(values[at], 4) if at in values else None for at in times]

    # A peak of memory is what ends a task, so it must not be averaged away.
    cpu, memory = read("avg", "pai_task_cpu_cores"), read("max", "pai_task_memory_bytes")
    busy, filled = read("avg", "pai_gpu_utilization_ratio"), read("max", "pai_gpu_memory_bytes")
    sizes = read("max", "pai_gpu_memory_total_bytes")
    return [
        TaskHistory(
            cpu_cores=on_grid(cpu[task][_NO_CARD]),
            memory_bytes=on_grid(memory[task][_NO_CARD]),
            gpus=[
                CardHistory(
                    *card,
                    memory_total_bytes=max(sizes[task][card].values(), default=None),
                    utilization=on_grid(busy[task][card]),
                    memory_bytes=on_grid(filled[task][card]),
                )
                for card in sorted({*busy[task], *filled[task]})
            ],
        )
        for task in range(len(tasks))
    ]


_Card = tuple[str, int, str]
_NO_CARD: _Card = ("", 0, "")


def _card_of(labels: Labels) -> _Card:
    if "uuid" not in labels:
        return _NO_CARD
    return labels["machine"], int(labels["index"]), labels["uuid"]
