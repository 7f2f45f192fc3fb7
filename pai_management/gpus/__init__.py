"""A machine's GPUs, over SSH: finding the cards, and giving them a driver that works."""

from pai_management.gpus.bus import cards_on_bus
from pai_management.gpus.driver import ensure_driver
from pai_management.gpus.shares import check_shares, share_problems
from pai_management.gpus.survey import GpuFacts, read_gpu_facts

__all__ = [
    "GpuFacts",
    "cards_on_bus",
    "check_shares",
    "ensure_driver",
    "read_gpu_facts",
    "share_problems",
]
