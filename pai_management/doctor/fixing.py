"""`doctor --fix`: apply the safe remedies, and look again until the cluster has settled."""

import time
from collections.abc import Collection
from contextlib import ExitStack
from dataclasses import replace

from pai_formats.problems import PaiError
from pai_management.cluster.lock import cluster_lock
from pai_management.config import Configuration
from pai_management.doctor.diagnosis import Diagnosis, diagnose, judge
from pai_management.doctor.findings import Finding, Remedy
from pai_management.doctor.reading.observations import observe
from pai_management.progress import Progress
from pai_management.remote import Fleet

_SETTLING_SECONDS = 120
_PAUSE_SECONDS = 3


def fix(config: Configuration, fleet: Fleet, progress: Progress) -> tuple[list[str], Diagnosis]:
    """Returns what was done, and what is still wrong."""
    diagnosis = diagnose(config, fleet, progress)
    tried: dict[str, bool] = {}
    if not _untried(diagnosis, tried):
        return [], diagnosis
    with ExitStack() as held:
        try:
            held.enter_context(cluster_lock(config, fleet, "doctor --fix"))
        except PaiError as error:
            # The masters are down, or another command is at work. The findings are still wanted.
            for problem in error.problems:
                progress.warn(replace(problem, cause=f"Nothing was fixed. {problem.cause}"))
            return [], diagnosis
        lasting = {_identity(fault) for fault in diagnosis.faults if not fault.remedy}
        # A mended cause may have hidden another.
        while remedies := _untried(diagnosis, tried):
            for remedy in remedies:
                tried[remedy.summary] = _apply(remedy, fleet, progress)
            if not any(tried[remedy.summary] for remedy in remedies):
                break
            with progress.step("Examine again"):
                diagnosis = _await_settling(config, fleet, lasting, tried)
    return [summary for summary, worked in tried.items() if worked], diagnosis


def _untried(diagnosis: Diagnosis, tried: Collection[str]) -> list[Remedy]:
    remedies = {each.remedy.summary: each.remedy for each in diagnosis.findings if each.remedy}
    return [remedy for summary, remedy in remedies.items() if summary not in tried]


def _apply(remedy: Remedy, fleet: Fleet, progress: Progress) -> bool:
    try:
        with progress.step(remedy.summary[0].upper() + remedy.summary[1:]):
            for change in remedy.changes:
                change.apply(fleet[remedy.machine.login], progress)
    except PaiError as error:
        for problem in error.problems:
            progress.warn(problem)
        return False
    return True


def _await_settling(
    config: Configuration, fleet: Fleet, lasting: Collection[object], tried: Collection[str]
) -> Diagnosis:
    """Nodes and pods take a while to recover, so a new fault gets time to pass."""
    deadline = time.monotonic() + _SETTLING_SECONDS
    while True:
        diagnosis = judge(observe(config, fleet))
        is_settled = all(_identity(fault) in lasting for fault in diagnosis.faults)
        if is_settled or _untried(diagnosis, tried) or time.monotonic() > deadline:
            return diagnosis
        time.sleep(_PAUSE_SECONDS)


def _identity(finding: Finding) -> tuple[str, str]:
    return finding.code, finding.where
