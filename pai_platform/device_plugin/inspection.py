"""Which cards the machine has, and which of them a job can use."""

import json
import logging
import time
from dataclasses import asdict, replace
from threading import Thread

from pai_formats.gpus import Card
from pai_formats.nvidia_smi import (
    QUERY_SCRIPT,
    READINGS_SCRIPT,
    Report,
    parse_readings,
    parse_report,
)
from pai_platform.device_plugin import cdi
from pai_platform.device_plugin.machine import Machine
from pai_platform.device_plugin.metrics import Readings

logger = logging.getLogger(__name__)

# Gone after a reboot, as are the faults that it helps to report.
SEEN_FILE = "/run/paictl-gpus.json"
PERIOD_SECONDS = 10
HUNG_SECONDS = 300
FRESH_SECONDS = 30


class Inspector(Thread):
    """A thread of its own, because a driver in trouble can block `nvidia-smi` for good."""

    def __init__(self, machine: Machine) -> None:
        super().__init__(name="inspector", daemon=True)
        self._machine = machine
        seen = json.loads(machine.read(SEEN_FILE) or "[]")
        self._seen = {card["uuid"]: Card(**card) for card in seen}
        self._described: object = None
        self._latest: list[Card] | None = None
        self._inspected_at = time.monotonic()
        self._readings: tuple[Readings, float] = ({}, 0)

    @property
    def cards(self) -> list[Card] | None:
        """None until the first inspection has ended."""
        if time.monotonic() - self._inspected_at > HUNG_SECONDS:
            return [replace(card, fault="nvidia-smi hangs.") for card in list(self._seen.values())]
        return self._latest

    @property
    def readings(self) -> Readings:
        """An old one is withheld: it could make a busy card look idle."""
        readings, measured_at = self._readings
        return readings if time.monotonic() - measured_at < FRESH_SECONDS else {}

    def run(self) -> None:
        while True:
            self._latest, self._inspected_at = self.inspect(), time.monotonic()
            self.measure()
            time.sleep(PERIOD_SECONDS)

    def measure(self) -> None:
        self._readings = parse_readings(self._machine.run(READINGS_SCRIPT).stdout), time.monotonic()

    def inspect(self) -> list[Card]:
        report = parse_report(self._machine.run(QUERY_SCRIPT).stdout)
        self._remember(report)
        toolkit_says = self._describe(report)
        cdi.link_device_numbers(self._machine)
        described = cdi.described_cards(self._machine)
        faults = {card.uuid: card.fault for card in report.cards}

        def fault_of(card: Card) -> str:
            if card.uuid not in faults:
                return f"nvidia-smi no longer lists it. {report.complaint}".strip()
            if faults[card.uuid] or card.uuid in described:
                return faults[card.uuid]
            return f"NVIDIA's container toolkit cannot describe it. {toolkit_says}".strip()

        if not self._seen:
            logger.warning("nvidia-smi lists no card. %s", report.complaint)
        return [replace(card, fault=fault_of(card)) for card in self._seen.values()]

    def _remember(self, report: Report) -> None:
        """A card keeps its index when one before it is lost, and so stays with its agent."""
        if new := {card.uuid: card for card in report.cards if card.uuid not in self._seen}:
            self._seen = self._seen | new
            self._machine.write(SEEN_FILE, json.dumps([*map(asdict, self._seen.values())]))

    def _describe(self, report: Report) -> str:
        """Returns why it could not. The file from before then goes on serving."""
        healthy = [card.uuid for card in report.cards if not card.fault]
        state = (report.driver_version, healthy)
        if not healthy or (state == self._described and self._machine.read(cdi.SPEC_FILE)):
            return ""
        try:
            cdi.write_spec(self._machine, healthy)
        except cdi.ToolkitError as error:
            logger.warning("nvidia-ctk failed: %s", error)
            return str(error)
        self._described = state
        return ""
