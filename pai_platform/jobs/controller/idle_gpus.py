"""Warning, and then stopping, a job whose cards are all measured to be idle.

Prometheus is asked only about the last few minutes. An attempt's idle time is a chain of such
windows that overlap, so whatever nobody saw breaks it: a gap, an outage, a controller long away.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import partial

from pai_platform import monitoring
from pai_platform.jobs.completion import Result
from pai_platform.jobs.controller.active_job import ActiveJob
from pai_platform.jobs.controller.errands import Errands
from pai_platform.jobs.controller.handover import announce
from pai_platform.jobs.controller.kubernetes import Kubernetes
from pai_platform.jobs.states import Outcome
from pai_platform.settings import IdleGpus, Settings

ERRANDS_KEY = "cards"
LONGEST_WINDOW_SECONDS = 300
LEAST_SAMPLES = 4
LEAST_COVERAGE = 0.9
READINGS_PER_WINDOW = 5


@dataclass(frozen=True)
class Reading:
    at: datetime
    cards: Mapping[str, Sequence[monitoring.CardActivity]]
    """By pod, in the window that ends then."""


class CardMeter:
    """Asks for all jobs at once, and only if some pool has a policy."""

    def __init__(self, settings: Settings, errands: Errands) -> None:
        self.latest: Reading | None = None
        self.policies = {name: p.idle_gpus for name, p in settings.pools.items() if p.idle_gpus}
        shortest = min([LONGEST_WINDOW_SECONDS, *(p.warn_seconds for p in self.policies.values())])
        self.window = timedelta(
            seconds=max(shortest, LEAST_SAMPLES * settings.monitoring.scrape_seconds)
        )
        self._prometheus, self._errands = monitoring.Prometheus(settings.monitoring), errands

    def refresh(self, now: datetime) -> None:
        is_fresh = self.latest and now - self.latest.at < self.window / READINGS_PER_WINDOW
        if is_fresh or not self.policies:
            return
        read = partial(self._read, now)
        errand = self._errands.ensure(ERRANDS_KEY, "read", lambda: read)
        if isinstance(errand.result, Reading):
            self.latest = errand.result
            self._errands.forget(ERRANDS_KEY)

    def _read(self, now: datetime) -> Reading:
        try:
            seconds = int(self.window.total_seconds())
            return Reading(now, monitoring.card_activity(self._prometheus, seconds))
        except monitoring.MonitoringOffError:
            return Reading(now, {})


class IdleGpuWatch:
    def __init__(
        self, job: ActiveJob, meter: CardMeter, kubernetes: Kubernetes, errands: Errands
    ) -> None:
        self._job, self._meter, self._kubernetes, self._errands = job, meter, kubernetes, errands
        self._attempt = job.attempt
        self._judged: Reading | None = None

    def step(self, now: datetime) -> None:
        attempt, meter = self._attempt, self._meter
        policy = meter.policies.get(self._job.row.pool)
        if attempt.outcome:
            return
        if policy is None:
            self._start_afresh("Its pool no longer minds idle GPUs.")
            return
        if attempt.idle_seen_at and now - attempt.idle_seen_at > meter.window:
            self._start_afresh("Its GPUs are no longer known to be idle.")
        if meter.latest and meter.latest is not self._judged:
            self._judged = meter.latest
            self._judge(meter.latest, policy, now)
        if attempt.idle_warned_at:
            self._job.warning = self._warning(policy, attempt.idle_warned_at)

    def _judge(self, reading: Reading, policy: IdleGpus, now: datetime) -> None:
        job, attempt = self._job, self._attempt
        start, runs = reading.at - self._meter.window, job.live_runs
        measured = [card for run in runs for card in reading.cards.get(job.pod_name(run), ())]
        if any(card.peak > policy.max_utilization for card in measured):
            self._start_afresh("Its GPUs are at work again.")
            return
        held = sum(job.tasks[run.rank].role.resources.gpus for run in runs)
        is_all_known = sum(card.coverage >= LEAST_COVERAGE for card in measured) >= held > 0
        # Until its last task has begun, the others may only be waiting for that one.
        has_begun = all(run.started_at and run.started_at <= start for run in runs)
        if not (is_all_known and has_begun) or job.unplaced():
            return
        attempt.idle_since, attempt.idle_seen_at = attempt.idle_since or start, reading.at
        if not attempt.idle_warned_at:
            if (reading.at - attempt.idle_since).total_seconds() >= policy.warn_seconds:
                self._warn(policy, now)
        elif (stop_at := _stop_time(policy, attempt.idle_warned_at)) and reading.at >= stop_at:
            why = f"{self._finding()}, and pool {job.row.pool} takes idle GPUs back."
            job.conclude(Result(Outcome.STOPPED, why))

    def _warn(self, policy: IdleGpus, now: datetime) -> None:
        job = self._job
        self._attempt.idle_warned_at = now
        warning = self._warning(policy, now)
        job.event("GpusIdle", warning, warning=True)
        pod = job.pod_name(min(job.live_runs, key=lambda run: run.rank))
        tell = partial(announce, self._kubernetes, pod, f"[Job {job.row.name}: {warning}]")
        self._errands.ensure(job.key, ("idle GPUs", now), lambda: tell, slow=True)

    def _start_afresh(self, why: str) -> None:
        attempt = self._attempt
        if attempt.idle_warned_at:
            self._job.event("IdleWarningLifted", f"{why} The warning is lifted.")
        if attempt.idle_since:
            attempt.idle_since = attempt.idle_seen_at = attempt.idle_warned_at = None
            self._job.warning = ""

    def _warning(self, policy: IdleGpus, warned_at: datetime) -> str:
        if stop_at := _stop_time(policy, warned_at):
            return f"{self._finding()}. Unless it uses them, it is stopped at {_minute(stop_at)}."
        return f"{self._finding()}. If it no longer needs them, please stop it."

    def _finding(self) -> str:
        assert self._attempt.idle_since
        return f"Its GPUs have been idle since {_minute(self._attempt.idle_since)}"


def _stop_time(policy: IdleGpus, warned_at: datetime) -> datetime | None:
    """Counted from the warning, so that even a late one leaves the owner all of their time."""
    if policy.stop_seconds is None:
        return None
    return warned_at + timedelta(seconds=policy.stop_seconds - policy.warn_seconds)


def _minute(time: datetime) -> str:
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M} UTC"
