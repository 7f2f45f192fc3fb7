"""When an attempt is over, and whether its job runs again."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta

from pai_formats.jobs import Job
from pai_platform.jobs.states import Outcome
from pai_platform.jobs.tasks import Task

LONGEST_DELAY_SECONDS = 300


@dataclass(frozen=True)
class Result:
    outcome: Outcome
    message: str
    exit_code: int | None = None


def task_result(job: Job, task: Task, runs: Sequence[Result]) -> Result | None:
    """Given the results of all its runs so far. None if the task is to run again."""
    last = runs[-1]
    if job.gang:
        return last
    failures = sum(run.outcome is Outcome.FAILED for run in runs)
    may_retry = last.outcome is Outcome.FAILED and failures <= task.role.task_retries
    return None if may_retry or last.outcome.is_interruption else last


def attempt_result(job: Job, tasks: Sequence[Task], results: Mapping[int, Result]) -> Result | None:
    """Given the results of the tasks that have one, by rank. None while the attempt goes on."""
    counts: Counter[tuple[str, Outcome]] = Counter()
    failure = success = None
    for rank, result in results.items():
        task, role = tasks[rank], tasks[rank].role
        named = Result(result.outcome, f"Task {task}: {result.message}", result.exit_code)
        if result.outcome not in (Outcome.SUCCEEDED, Outcome.FAILED):
            return named
        counts[role.name, result.outcome] += 1
        if (
            result.outcome is Outcome.FAILED
            and counts[role.name, Outcome.FAILED] == role.min_failed
        ):
            failure = failure or named
        if result.outcome is Outcome.SUCCEEDED and (
            counts[role.name, Outcome.SUCCEEDED] == role.min_succeeded
        ):
            success = success or _success(f"{role.min_succeeded} of {role.tasks} {role.name}")
    if failure or success or len(results) < len(tasks):
        return failure or success
    succeeded = sum(result.outcome is Outcome.SUCCEEDED for result in results.values())
    return _success(f"{succeeded} of {len(tasks)}")


def runs_again(job: Job, outcome: Outcome, user_retries: int) -> bool:
    if outcome is Outcome.FAILED:
        return job.restart_on_success or job.retries is None or user_retries < job.retries
    return outcome.is_interruption or (outcome is Outcome.SUCCEEDED and job.restart_on_success)


def retry_delay(outcome: Outcome, earlier_retries: int, lasted: timedelta) -> timedelta:
    """Nothing at first, then doubling, so that what fails at once does not spin."""
    if outcome is Outcome.PREEMPTED or lasted.total_seconds() > 2 * LONGEST_DELAY_SECONDS:
        return timedelta()
    return timedelta(seconds=min(2 ** min(earlier_retries, 10) - 1, LONGEST_DELAY_SECONDS))


def _success(how_many: str) -> Result:
    return Result(Outcome.SUCCEEDED, f"{how_many} tasks succeeded.", exit_code=0)
