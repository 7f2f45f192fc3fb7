"""The cards' health, load and holders, in a file that node-exporter serves."""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from pai_formats.gpus import METRICS_FOLDER, Slot
from pai_formats.nvidia_smi import READINGS
from pai_platform.device_plugin.machine import Machine

METRICS_FILE = f"{METRICS_FOLDER}/gpus.prom"
PERIOD_SECONDS = 5
LABELS = ["index", "uuid", "model", "pod"]

Readings = Mapping[str, Mapping[str, float]]
"""By a card's UUID."""


class MetricsFile:
    """Prometheus believes it only while it is written again and again."""

    def __init__(self, machine: Machine) -> None:
        self._machine, self._due = machine, 0.0

    def update(self, slots: Sequence[Slot], readings: Readings) -> None:
        if time.monotonic() >= self._due:
            self._due = time.monotonic() + PERIOD_SECONDS
            self._machine.write(METRICS_FILE, generate_latest(_Cards(slots, readings)).decode())

    def remove(self) -> None:
        self._machine.path(METRICS_FILE).unlink(missing_ok=True)


@dataclass
class _Cards(Collector):
    slots: Sequence[Slot]
    readings: Readings

    def collect(self) -> Iterator[GaugeMetricFamily]:
        families = {
            name: GaugeMetricFamily(f"device_plugin_gpu_{name}", "Of one card.", labels=LABELS)
            for name in ("healthy", *READINGS)
        }
        faults = GaugeMetricFamily("device_plugin_gpu_fault", "Why.", labels=[*LABELS, "fault"])
        for slot in self.slots:
            labels = [str(slot.index), slot.uuid, slot.model, (slot.pod or "").rpartition("/")[2]]
            for name, value in {
                "healthy": slot.healthy,
                **self.readings.get(slot.uuid, {}),
            }.items():
                families[name].add_metric(labels, value)
            if slot.fault:
                faults.add_metric([*labels, slot.fault], 1)
        yield from (*families.values(), faults)
