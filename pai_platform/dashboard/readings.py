"""Loads and alerts, read from Prometheus at most every few seconds however many people look."""

import asyncio
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from pai_platform import monitoring
from pai_platform.monitoring import Alert, MachineLoad, TaskLoad
from pai_platform.portal.i18n import _

FRESH_SECONDS = 3
STALE_SECONDS = 30
PATIENCE_SECONDS = 0.5


@dataclass(frozen=True)
class Readings:
    machines: Mapping[str, MachineLoad] = field(default_factory=dict)
    tasks: Mapping[str, TaskLoad] = field(default_factory=dict)
    alerts: Sequence[Alert] = ()
    failure: str = ""


class Reader:
    def __init__(self, prometheus: monitoring.Prometheus) -> None:
        self._prometheus = prometheus
        self._latest, self._read_at = Readings(), float("-inf")
        self._reading: asyncio.Task[None] | None = None

    async def latest(self) -> Readings:
        """No page waits long for a slow Prometheus. Its next refresh brings the answer."""
        if self._age > FRESH_SECONDS:
            if not self._reading or self._reading.done():
                self._reading = asyncio.create_task(asyncio.to_thread(self._read))
            if self._age > STALE_SECONDS:
                await asyncio.wait([self._reading], timeout=PATIENCE_SECONDS)
        if self._age > STALE_SECONDS:
            return Readings(failure=_("Prometheus has not answered yet."))
        return self._latest

    @property
    def _age(self) -> float:
        return time.monotonic() - self._read_at

    def _read(self) -> None:
        try:
            self._latest = Readings(
                {load.name: load for load in monitoring.machine_loads(self._prometheus)},
                monitoring.task_loads(self._prometheus),
                monitoring.firing_alerts(self._prometheus),
            )
        except monitoring.MonitoringOffError as error:
            self._latest = Readings(failure=str(error))
        self._read_at = time.monotonic()
