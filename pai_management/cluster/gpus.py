"""Which GPUs a machine has, from its driver or, before there is one, from the PCI bus."""

import re
from collections import Counter

from pai_formats.gpus import AMD_RESOURCE, NVIDIA_RESOURCE
from pai_management.config.model import Gpus
from pai_management.gpus import cards_on_bus


def find_gpus(nvidia_smi: str, pci_devices: str) -> Gpus | None:
    """A machine with several models is described by the one that it has most of."""
    if names := working_cards(nvidia_smi):
        name, count = Counter(names).most_common(1)[0]
        return Gpus(re.sub(r"[^A-Za-z0-9.]+", "-", name.removeprefix("NVIDIA ")).strip("-"), count)

    cards = Counter(cards_on_bus(pci_devices))
    if not cards:
        return None
    card = max(cards, key=lambda card: (cards[card], card.vendor == "nvidia"))
    resource = NVIDIA_RESOURCE if card.vendor == "nvidia" else AMD_RESOURCE
    return Gpus(f"{card.vendor}-{card.device:04x}", cards[card], resource)


def working_cards(nvidia_smi: str) -> list[str]:
    lines = nvidia_smi.splitlines()
    return [] if "failed" in lines else [line for line in lines if "device handle" not in line]
