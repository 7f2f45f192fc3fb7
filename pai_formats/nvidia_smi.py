"""Asking `nvidia-smi` about a machine's cards, in a way that one dead card cannot spoil."""

import re
from dataclasses import dataclass

from pai_formats.gpus import Card, card_name

# The temperature is asked for only because a card in trouble cannot tell it.
_FIELDS = (
    "index,uuid,pci.bus_id,serial,driver_version,mig.mode.current,"
    "ecc.errors.uncorrected.volatile.total,temperature.gpu,name"
)
_MOST_CARDS = 16
_ABSENT = ("N/A", "[N/A]", "[Not Supported]", "[Insufficient Permissions]")

READINGS = {
    "utilization_ratio": ("utilization.gpu", 0.01),
    "memory_bytes": ("memory.used", 2**20),
    "memory_total_bytes": ("memory.total", 2**20),
    "temperature_celsius": ("temperature.gpu", 1),
    "power_watts": ("power.draw", 1),
}
"""Each with nvidia-smi's name for it, and the size of nvidia-smi's unit."""


def _query_script(fields: str) -> str:
    """With older drivers, a card that fell off the bus fails every question about all cards."""
    return f"""
query() {{
    timeout -s KILL 60 nvidia-smi --query-gpu={fields} --format=csv,noheader "$@" 2>&1
}}
if ! answer=$(query); then
    case $answer in *"device handle"*)
        for index in $(seq 0 {_MOST_CARDS - 1}); do query --id="$index" || true; done
    esac
fi
echo "$answer"
"""


QUERY_SCRIPT = _query_script(_FIELDS)
READINGS_SCRIPT = _query_script(",".join(["uuid", *(field for field, _ in READINGS.values())]))


@dataclass(frozen=True)
class Report:
    cards: tuple[Card, ...]
    driver_version: str
    complaint: str
    """The first line that described no card."""


def parse_report(output: str) -> Report:
    cards, version, complaints = {}, "", []
    for line in filter(None, map(str.strip, output.splitlines())):
        try:
            card, version = _parse_row(line)
            cards[card.index] = card
        except ValueError:
            complaints.append(line)
    return Report(tuple(cards[i] for i in sorted(cards)), version, next(iter(complaints), ""))


def parse_readings(output: str) -> dict[str, dict[str, float]]:
    """By UUID. What a card does not tell, as `[N/A]` or `ERR!`, is left out."""
    rows = (line.strip().split(", ") for line in output.splitlines())
    return {
        uuid: {
            name: float(number[1]) * unit
            for (name, (_, unit)), cell in zip(READINGS.items(), cells, strict=True)
            if (number := re.fullmatch(r"([0-9]+(?:\.[0-9]+)?)(?: \S+)?", cell))
        }
        for uuid, *cells in rows
        if uuid.startswith("GPU-") and len(cells) == len(READINGS)
    }


def _parse_row(line: str) -> tuple[Card, str]:
    index, uuid, bus_id, serial, version, mig, errors, temperature, model = line.split(", ", 8)
    fault = ""
    if re.fullmatch(r"\[.*\]|ERR!", temperature) and temperature not in _ABSENT:
        fault = f"nvidia-smi says: {temperature.strip('[]')}."
    elif errors.isdecimal() and int(errors):
        fault = f"Its memory has had errors that ECC could not correct ({errors})."
    elif mig == "Enabled":
        fault = "It is in MIG mode, and only whole cards are handed out."
    serial = serial if re.fullmatch(r"[0-9]{10,}", serial) else ""
    return Card(int(index), card_name(uuid), card_name(bus_id), serial, model, fault), version
