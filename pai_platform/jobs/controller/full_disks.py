"""Whose doing it is when kubelet evicts a task for the sake of a disk."""

import re

from pai_formats.sizes import readable
from pai_platform.jobs.completion import Result
from pai_platform.jobs.controller.active_job import ActiveJob
from pai_platform.jobs.controller.views import Pod
from pai_platform.jobs.states import Outcome
from pai_platform.kube.quantities import quantity
from pai_platform.store.job_tables import RunRow

MOST_EVICTIONS = 3
LARGE_USE = 2
"""In multiples of the room that kubelet keeps free, which is 5% of the disk."""

_OVER_LIMIT = re.compile(r"(?:total limit of containers |storage limit \")(?P<limit>\w+)")
_SHORTAGE = re.compile(r"low on resource: (?:ephemeral-storage|inodes)")
_AMOUNTS = re.compile(r"Threshold quantity: (?P<kept>\w+),.* was using (?P<used>\w+),")
_ADVICE = "Write large files to the shared files or other storage."


def disk_ending(job: ActiveJob, run: RunRow, pod: Pod) -> Result | None:
    """How the run ends, if a disk ended it. A shortage is also noted on the run."""
    if not (pod.is_over and pod.verdict and pod.verdict.reason == "Evicted"):
        return None
    said = pod.verdict.message
    if over := _OVER_LIMIT.search(said):
        size = readable(int(quantity(over.groupdict(), "limit")))
        why = f"It wrote more than its {size} to its machine's disk, which is its pool's limit."
        return Result(Outcome.FAILED, f"{why} {_ADVICE}")
    if "DiskPressure" in said:
        return Result(Outcome.LOST, f"The disk of {pod.node} was nearly full as it arrived.")
    if not _SHORTAGE.search(said):
        return None
    run.met_full_disk = True
    amounts = found.groupdict() if (found := _AMOUNTS.search(said)) else {}
    used = int(quantity(amounts, "used"))
    if used >= LARGE_USE * quantity(amounts, "kept") > 0:
        why = f"It filled the disk of {pod.node}, where it had written {readable(used)}."
        return Result(Outcome.STOPPED, f"{why} {_ADVICE}")
    # kubelet's figure leaves out /pai/work and inodes. But it evicts the largest task first, so
    # the one that fills disks in those ways is the one to which this keeps happening.
    if job.full_disks_before(run) + 1 >= MOST_EVICTIONS:
        why = f"Its machine's disk has filled up {MOST_EVICTIONS} times, last on {pod.node}."
        return Result(Outcome.STOPPED, f"{why} {_ADVICE}")
    its_part = f", and it had written {readable(used)} to its container" if used else ""
    return Result(Outcome.LOST, f"The disk of {pod.node} was nearly full{its_part}.")
