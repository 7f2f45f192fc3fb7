"""Swap goes off for good: kubelet refuses to start after a reboot that brings it back."""

import re
from collections.abc import Iterator

from pai_management.cluster.changes import Change, Run, WriteFile
from pai_management.cluster.target import Host

_SWAP_ENTRY = re.compile(r"^(?=[ \t]*[^#\s]\S*[ \t]+\S+[ \t]+swap\b)", re.MULTILINE)


def turn_swap_off(host: Host) -> Iterator[Change]:
    if host.facts.is_container:
        return  # Its swap is its host's. Kubelet is told to put up with it.
    fstab = _SWAP_ENTRY.sub("# Turned off by paictl: ", host.facts.fstab)
    if fstab != host.facts.fstab:
        yield WriteFile("/etc/fstab", fstab, host.facts.fstab_mode)
    if host.facts.active_swap:
        # Masking the units covers what fstab does not: zram, and partitions found by their type.
        yield Run(
            f"turn swap off ({', '.join(host.facts.active_swap)})",
            """
            for unit in $(systemctl list-units --type=swap --plain --no-legend | cut -d' ' -f1); do
                systemctl --quiet mask -- "$unit" || systemctl --quiet disable -- "$unit"
            done
            swapoff -a
            """,
            fix="Free enough memory to take back what is swapped out, then run this again.",
            timeout=600,
        )
