"""Joining the other processes of the job. The platform's variables say where they are."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch
import torch.distributed as dist


@contextmanager
def process_group() -> Iterator[torch.device]:
    """Yields this process's GPU, or the CPU in a job that has none."""
    if torch.cuda.is_available():
        device, backend = torch.device("cuda", int(os.environ["LOCAL_RANK"])), "nccl"
        torch.cuda.set_device(device)
    else:
        device, backend = torch.device("cpu"), "gloo"
    dist.init_process_group(backend)
    try:
        yield device
    finally:
        dist.destroy_process_group()


def machines_of_ranks() -> list[str]:
    machines = [""] * dist.get_world_size()
    dist.all_gather_object(machines, os.environ["PAI_MACHINE"])
    return machines


def report(line: str) -> None:
    """Every rank knows the same, so only the first says it."""
    if dist.get_rank() == 0:
        print(line)
