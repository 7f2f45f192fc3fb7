"""Telling the cards that can compute from the rest of the PCI bus, with no driver's help."""

import re
from dataclasses import dataclass

from pai_management.config.model import GpuVendor

_VGA = 0x0300
# VGA, 3D and other display controllers, and processing accelerators (AMD Instinct).
_GPU_CLASSES = (_VGA, 0x0302, 0x0380, 0x1200)
_VENDORS: dict[int, GpuVendor] = {0x10DE: "nvidia", 0x1002: "amd"}
_FIRST_MAXWELL = 0x1340
# Vega and every later separate card, less Navi 24, which is for screens only. The graphics inside
# a Ryzen and on server boards have numbers outside these.
_ROCM_DEVICES = (
    range(0x66A0, 0x66B0),
    range(0x6860, 0x6880),
    range(0x7310, 0x7420),
    range(0x7440, 0x7600),
)
_DEVICE = re.compile(r"(?:DRIVER=(\S+)\n)?PCI_CLASS=(\w+)\nPCI_ID=(\w+):(\w+)")


@dataclass(frozen=True)
class PciCard:
    vendor: GpuVendor
    device: int


def cards_on_bus(uevents: str) -> list[PciCard]:
    """From the lines of /sys/bus/pci/devices/*/uevent."""
    cards = []
    for driver, *numbers in _DEVICE.findall(uevents):
        kind, maker, device = (int(number, 16) for number in numbers)
        # vfio holds a card for a virtual machine.
        if (vendor := _VENDORS.get(maker)) and not driver.startswith("vfio"):
            cards += [PciCard(vendor, device)] * _computes(vendor, kind >> 8, device)
    return cards


def _computes(vendor: GpuVendor, kind: int, device: int) -> bool:
    if kind not in _GPU_CLASSES:
        return False
    if vendor == "amd":
        return any(device in devices for devices in _ROCM_DEVICES)
    return kind != _VGA or device >= _FIRST_MAXWELL
