"""Which GPUs a machine has, from its driver or, before there is one, from the PCI bus."""

import re
from collections import Counter

from pai_management.config.model import Gpus

_VENDORS = {"10DE": ("nvidia", "nvidia.com/gpu"), "1002": ("amd", "amd.com/gpu")}
# VGA, 3D and other display controllers, and processing accelerators (AMD Instinct).
_GPU_CLASSES = ("300", "302", "380", "1200")


def find_gpus(nvidia_smi: str, pci_devices: str) -> Gpus | None:
    """A machine with several models is described by the one that it has most of."""
    names = nvidia_smi.splitlines()
    if names and "failed" not in names:
        name, count = Counter(names).most_common(1)[0]
        return Gpus(re.sub(r"[^A-Za-z0-9.]+", "-", name.removeprefix("NVIDIA ")).strip("-"), count)

    cards = Counter(
        (vendor, device)
        for kind, vendor, device in re.findall(r"PCI_CLASS=(\w+)\nPCI_ID=(\w+):(\w+)", pci_devices)
        if vendor in _VENDORS and kind[:-2] in _GPU_CLASSES
    )
    if not cards:
        return None
    # NVIDIA comes first: the other card is then most likely the processor's own graphics.
    vendor, device = max(cards, key=lambda card: (card[0] == "10DE", cards[card]))
    maker, resource = _VENDORS[vendor]
    return Gpus(f"{maker}-{device.lower()}", cards[vendor, device], resource)
