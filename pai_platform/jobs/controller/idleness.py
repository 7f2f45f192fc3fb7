"""Stopping a job that has an idle time-out, once nobody uses it and nothing runs in it."""

import re
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cache, partial
from importlib.resources import files
from typing import Self

from pai_platform.jobs.completion import Result
from pai_platform.jobs.controller.active_job import ActiveJob
from pai_platform.jobs.controller.errands import Errands
from pai_platform.jobs.controller.kubernetes import Kubernetes
from pai_platform.jobs.manifests import BUSYBOX, ROOT
from pai_platform.jobs.states import Outcome

LONGEST_INTERVAL = timedelta(minutes=1)
BUSY_CORES = 0.25
_TICKS_PER_SECOND = 100

_ONLY_WAITS = re.compile(r"(ba|da|a|z|fi|t?c|k)?sh|busybox|screen|tmux.*|\w+-agent|sftp-server")
_STAT = re.compile(
    r"^(?P<pid>\d+) \((?P<name>.{0,64})\) (?P<state>\S) (?P<parent>\d+) \d+ (?P<session>\d+) "
    r"(?P<terminal>-?\d+)(?: \S+){6}(?P<ticks>(?: \d{1,20}){4})",
    re.MULTILINE,
)


@dataclass(frozen=True)
class Sample:
    """What activity.sh saw. The task's user can make it say anything."""

    at: datetime
    is_busy: bool
    ticks: int
    marks: str

    @classmethod
    def read(cls, output: bytes, at: datetime) -> Self:
        own, _, rest = output.decode(errors="replace").partition("\n---\n")
        listing, _, marks = rest.rpartition("---\n")
        command, _, probe = own.partition(" ")
        processes = [found for found in _STAT.finditer(listing) if found["session"] != probe]
        # A server, such as Jupyter with its kernels, runs whether or not anyone uses it.
        server = _family(command, processes)
        runs_a_command = any(
            (process["pid"] not in server or process["terminal"] != "0")
            and process["state"] != "Z"
            and not _ONLY_WAITS.fullmatch(process["name"])
            for process in processes
        )
        ticks = sum(int(count) for process in processes for count in process["ticks"].split())
        return cls(at, runs_a_command or '"busy"' in marks, ticks, marks)

    def shows_use_since(self, earlier: "Sample") -> bool:
        seconds = (self.at - earlier.at).total_seconds()
        computes = self.ticks - earlier.ticks > BUSY_CORES * _TICKS_PER_SECOND * seconds
        return self.is_busy or earlier.is_busy or computes or self.marks != earlier.marks


class IdleWatch:
    """Any doubt counts as use: a task that cannot be looked at, or a restart of the controller."""

    def __init__(self, job: ActiveJob, kubernetes: Kubernetes, errands: Errands) -> None:
        self._job, self._kubernetes, self._errands = job, kubernetes, errands
        self._samples: dict[str, Sample] = {}
        self._used_at: datetime | None = None

    def step(self, now: datetime) -> None:
        job, seconds = self._job, self._job.spec.idle_timeout_seconds
        runs = [run for run in job.live_runs if not run.outcome]
        if not seconds or not runs or not all(run.started_at for run in runs):
            return
        timeout = timedelta(seconds=seconds)
        interval = min(timeout / 4, LONGEST_INTERVAL)
        seen = [self._look(job.pod_name(run), interval, now) for run in runs]
        if self._used_at and all(at and at - self._used_at >= timeout for at in seen):
            message = f"It was idle for {_in_words(seconds)}, which is its idle time-out."
            for run in runs:
                job.condemn(run, Result(Outcome.STOPPED, message), now)

    def _look(self, pod: str, interval: timedelta, now: datetime) -> datetime | None:
        """When the pod was last seen."""
        earlier = self._samples.get(pod)
        if earlier and now - earlier.at < interval:
            return earlier.at
        action = partial(probe, self._kubernetes, pod)
        errand = self._errands.ensure(self._job.key, ("idle", pod), lambda: action, slow=True)
        if errand.error:
            self._used_at = now
        if errand.is_under_way or not isinstance(errand.result, bytes):
            return earlier.at if earlier else None
        self._errands.discard(self._job.key, ("idle", pod))
        sample = self._samples[pod] = Sample.read(errand.result, now)
        if earlier is None or sample.shows_use_since(earlier):
            self._used_at = now
        return now


def probe(kubernetes: Kubernetes, pod: str) -> bytes:
    return kubernetes.execute(pod, [BUSYBOX, "sh", "-c", _script(), "activity", ROOT], ())


def _family(pid: str, processes: list[re.Match[str]]) -> set[str]:
    children: dict[str, list[str]] = {}
    for process in processes:
        children.setdefault(process["parent"], []).append(process["pid"])
    family = [pid]
    for member in family:
        family += children.pop(member, ())
    return set(family)


def _in_words(seconds: int) -> str:
    units = (("hour", 3600), ("minute", 60), ("second", 1))
    unit, count = next((unit, seconds // size) for unit, size in units if seconds % size == 0)
    return f"{count} {unit}{'' if count == 1 else 's'}"


@cache
def _script() -> str:
    return files(__package__).joinpath("activity.sh").read_text()
