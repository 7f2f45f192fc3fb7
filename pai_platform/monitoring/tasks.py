"""What the running tasks use, by the names of their pods."""

from collections import defaultdict
from dataclasses import dataclass

from pai_platform.monitoring.prometheus import Prometheus

_HELD_CARDS = 'pai_gpu_utilization_ratio{pod!=""}'


@dataclass(frozen=True)
class TaskLoad:
    cpu_cores: float | None
    memory_bytes: float | None
    gpu_utilization: float | None
    """The mean over its cards."""


@dataclass(frozen=True)
class CardActivity:
    uuid: str
    peak: float
    """The highest utilization that was measured."""
    coverage: float
    """The share of the window in which it was measured. The rest is unknown, not idle."""


def task_loads(prometheus: Prometheus) -> dict[str, TaskLoad]:
    cpu, memory, gpu = (
        {labels["pod"]: value for labels, value in prometheus.now(f"avg by (pod) ({series})")}
        for series in ("pai_task_cpu_cores", "pai_task_memory_bytes", _HELD_CARDS)
    )
    return {
        pod: TaskLoad(cpu.get(pod), memory.get(pod), gpu.get(pod)) for pod in cpu | memory | gpu
    }


def card_activity(
    prometheus: Prometheus, window_seconds: int
) -> dict[str, tuple[CardActivity, ...]]:
    """A card that was never measured while this pod held it is left out."""
    window = f"{_HELD_CARDS}[{window_seconds}s]"
    counted = prometheus.now(f"sum by (pod, uuid) (count_over_time({window}))")
    samples = {(labels["pod"], labels["uuid"]): count for labels, count in counted}
    expected = window_seconds / prometheus.settings.scrape_seconds
    cards: dict[str, list[CardActivity]] = defaultdict(list)
    for labels, peak in prometheus.now(f"max by (pod, uuid) (max_over_time({window}))"):
        pod, uuid = labels["pod"], labels["uuid"]
        cards[pod].append(CardActivity(uuid, peak, min(samples.get((pod, uuid), 0) / expected, 1)))
    return {pod: tuple(sorted(held, key=lambda card: card.uuid)) for pod, held in cards.items()}
