"""What a machine's GPUs are like right now, in one round trip."""

import re
from collections import defaultdict
from dataclasses import dataclass
from typing import Literal, cast

from pai_formats.gpus import SHARES_FILE
from pai_formats.nvidia_smi import QUERY_SCRIPT, Report, parse_report
from pai_management.config.model import GpuVendor
from pai_management.gpus.bus import PciCard, cards_on_bus
from pai_management.gpus.shell import script
from pai_management.machine_paths import NVIDIA_TOOLKIT
from pai_management.remote import Connection

# An image can take over the machine through the hooks of earlier ones (CVE-2025-23266).
OLDEST_TOOLKIT = (1, 17, 8)

Trait = Literal[
    "container",
    "secure-boot",
    "nouveau",
    "headers",
    "module",
    "nvidia-smi",
    "packaged",
    "unattended-upgrades",
    "kfd",
    "bundled-toolkit",
    "nvidia-plugin",
    "amd-plugin",
]


@dataclass(frozen=True)
class GpuFacts:
    family: tuple[str, ...]
    """The system's id, and those of the systems that it is like."""
    kernel: str
    bus: tuple[PciCard, ...]
    report: Report
    toolkit_version: tuple[int, ...]
    shares_text: str
    traits: frozenset[Trait]
    """scripts/survey.sh says when each holds. `headers` and `module` are the running kernel's."""

    def has_cards_of(self, vendor: GpuVendor) -> bool:
        is_working = bool(self.report.cards) if vendor == "nvidia" else "kfd" in self.traits
        is_on_bus = any(card.vendor == vendor for card in self.bus)
        # /dev/kfd is there for a processor's own graphics too.
        return is_on_bus or (is_working and (vendor == "nvidia" or "container" in self.traits))

    @property
    def takes_bundled_toolkit(self) -> bool:
        return "bundled-toolkit" in self.traits or self.toolkit_version < OLDEST_TOOLKIT


def read_gpu_facts(connection: Connection) -> GpuFacts:
    gather = script("survey.sh", NVIDIA_TOOLKIT, SHARES_FILE) + QUERY_SCRIPT
    return parse_gpu_facts(connection.run(gather, timeout=300, doing="looking for GPUs").stdout)


def parse_gpu_facts(output: str) -> GpuFacts:
    sections = re.findall(r"(?ms)^@@ (\S+)\n(.*?)(?=\n@@ |\Z)", output)
    seen: dict[str, str] = defaultdict(str, sections)
    traits = frozenset(cast(list[Trait], seen["traits"].split()))
    version = re.search(r"version (\d+)\.(\d+)\.(\d+)", seen["toolkit"])
    return GpuFacts(
        family=tuple(seen["system"].split()),
        kernel=seen["kernel"].strip(),
        # A container shows its host's bus.
        bus=() if "container" in traits else tuple(cards_on_bus(seen["pci"])),
        report=parse_report(seen["cards"] if "nvidia-smi" in traits else ""),
        toolkit_version=tuple(map(int, version.groups())) if version else (),
        shares_text=seen["shares"],
        traits=traits,
    )
