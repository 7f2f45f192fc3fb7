"""Checks that the ranks can add up tensors, and prints the bandwidth between them."""

import statistics
import sys
import time

import torch
import torch.distributed as dist
from ranks import machines_of_ranks, process_group, report

SIZES_MIB = (1, 8, 64)
ROUNDS = 5


def main() -> None:
    with process_group() as device:
        machines = machines_of_ranks()
        if (ranks := len(machines)) < 2:
            sys.exit("One rank has nobody to talk to. Add `--tasks 2` to `pai run`.")
        report(f"The ranks are on {', '.join(machines)}.")
        if len(set(machines)) == 1:
            report("That measures no network. Ask for over half a machine's memory for each task.")
        for mebibytes in SIZES_MIB:
            tensor = torch.empty(mebibytes * 2**20 // 4, dtype=torch.float32, device=device)
            seconds = statistics.median(timed_sum(tensor) for _ in range(ROUNDS))
            # What each rank sends, and receives, in a ring. nccl-tests calls it bus bandwidth.
            gigabits = 8 * tensor.nbytes * 2 * (ranks - 1) / ranks / 1e9
            report(
                f"{mebibytes:3} MiB in {seconds * 1000:7.1f} ms: {gigabits / seconds:.2f} Gbit/s"
            )
        report("Every sum was right.")


def timed_sum(tensor: torch.Tensor) -> float:
    tensor.fill_(dist.get_rank() + 1)
    dist.barrier()
    started = time.perf_counter()
    dist.all_reduce(tensor)
    if tensor.is_cuda:
        torch.cuda.synchronize()
    seconds = time.perf_counter() - started

    expected = sum(range(1, dist.get_world_size() + 1))
    if wrong := int((tensor != expected).sum()):
        sys.exit(
            f"{wrong:,} of {len(tensor):,} sums are not {expected}. The ranks' link is faulty."
        )
    return seconds


if __name__ == "__main__":
    main()
