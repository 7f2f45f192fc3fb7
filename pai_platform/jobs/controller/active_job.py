"""A job that has not ended, and every change that its rows can go through.

The leader is the only writer, so it keeps these rows in memory, and each pass commits its changes.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from functools import cached_property
from typing import NamedTuple

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from pai_formats.jobs import JobSecrets
from pai_platform.jobs import completion, policy
from pai_platform.jobs.completion import Result
from pai_platform.jobs.manifests import AttemptPlan
from pai_platform.jobs.rows import add_event, read_job
from pai_platform.jobs.states import Outcome, State
from pai_platform.jobs.tasks import Task, pod_name, tasks_of
from pai_platform.settings import Settings
from pai_platform.store.job_tables import AttemptRow, JobFileRow, JobRow, RunRow, UsageRow

_STOPPED = Result(Outcome.STOPPED, "It was stopped on request.")


class Place(NamedTuple):
    agent: str
    node: str
    ports: dict[str, list[int]]


class ActiveJob:
    def __init__(
        self,
        session: Session,
        settings: Settings,
        row: JobRow,
        file: JobFileRow,
        attempt: AttemptRow,
    ) -> None:
        self.row, self.attempt = row, attempt
        self.key = row.key
        self.spec = read_job(file)
        self.warning = ""
        """Shown as its reason while this attempt runs."""
        self._session, self._settings, self._file = session, settings, file

    @cached_property
    def tasks(self) -> Sequence[Task]:
        return tasks_of(self.spec)

    @cached_property
    def secrets(self) -> JobSecrets:
        return JobSecrets.model_validate_json(self._file.secrets or "{}")

    @property
    def plan(self) -> AttemptPlan:
        row = self.row
        return AttemptPlan(
            self.spec, self.key, row.username, row.pool, self.attempt.number, self._settings
        )

    @property
    def live_runs(self) -> list[RunRow]:
        return [run for run in self.attempt.runs if not run.ended_at]

    def pod_name(self, run: RunRow) -> str:
        return pod_name(self.key, self.attempt.number, run.rank, run.retry)

    def event(self, reason: str, message: str, *, warning: bool = False) -> None:
        add_event(self._session, self.row, reason, message, warning=warning)

    def full_disks_before(self, run: RunRow) -> int:
        """How many earlier runs of the same task were evicted from a full disk."""
        earlier = (
            select(func.count())
            .join_from(RunRow, AttemptRow)
            .where(AttemptRow.job_id == self.row.id, RunRow.rank == run.rank, RunRow.id != run.id)
        )
        return self._session.scalar(earlier.where(RunRow.met_full_disk.is_(True))) or 0

    def unplaced(self) -> dict[int, datetime]:
        """The ranks that need a place, and when each may have one."""
        if (
            self.attempt.outcome
            or self.row.stop_requested
            or (self.spec.gang and self.attempt.runs)
        ):
            return {}
        waiting = dict.fromkeys(range(self.row.task_count), self.attempt.not_before)
        for rank, runs in self._runs_by_rank().items():
            del waiting[rank]
            last = runs[-1]
            if last.ended_at and last.outcome and not self._task_result(runs):
                lasted = last.ended_at - last.placed_at
                delay = completion.retry_delay(Outcome(last.outcome), last.retry, lasted)
                waiting[rank] = last.ended_at + delay
        return waiting

    def place(self, places: Mapping[int, Place], now: datetime) -> None:
        """Gives each of these ranks its place."""
        earlier = self._runs_by_rank()
        for rank, (agent, node, ports) in places.items():
            size = self.tasks[rank].role.resources
            usage = UsageRow(
                username=self.row.username,
                job_name=self.row.name,
                virtual_cluster=self.row.virtual_cluster,
                pool=self.row.pool,
                node=agent,
                gpus=size.gpus,
                cpus=size.cpus,
                memory_mib=size.memory_mib,
                since=now,
            )
            retry = len(earlier.get(rank, ()))
            self.attempt.runs.append(
                RunRow(
                    rank=rank,
                    retry=retry,
                    node=node,
                    ports=ports,
                    placed_at=now,
                    message="Its pod is being made.",
                    usage=usage,
                )
            )
        nodes = sorted({place.node for place in places.values()})
        more = f" and {len(nodes) - 10} more machines" if len(nodes) > 10 else ""
        self.event("Placed", f"It has its place on {', '.join(nodes[:10])}{more}.")

    def condemn(self, run: RunRow, result: Result, end_after: datetime) -> None:
        """Has the run's pod ended from that time on. A run keeps the first result that it gets."""
        self.record(run, result)
        run.end_after = min(run.end_after or end_after, end_after)

    def record(self, run: RunRow, result: Result) -> None:
        if not run.outcome:
            run.outcome, run.message = result.outcome, result.message
            run.exit_code = result.exit_code

    def release(self, run: RunRow, at: datetime) -> None:
        """The run's result and log are final, and its place is free."""
        run.ended_at = run.usage.until = max(at, run.started_at or run.placed_at)
        if not self.spec.gang and run.outcome not in (Outcome.SUCCEEDED, Outcome.STOPPED):
            self.event("TaskEnded", f"Task {self.tasks[run.rank]}: {run.message}", warning=True)

    def preempt(self, runs: Sequence[RunRow], for_gang: str | None, why: str, at: datetime) -> None:
        result = Result(Outcome.PREEMPTED, why)
        for run in runs:
            run.preempted_for = for_gang
            self.condemn(run, result, at)
        if self.spec.gang:
            self.conclude(result)
        self.event("Preempted", f"{why} It gets SIGTERM at {at:%H:%M:%S} UTC.", warning=True)

    def conclude(self, result: Result) -> None:
        self.attempt.outcome, self.attempt.message = result.outcome, result.message
        self.attempt.exit_code = result.exit_code

    def judge(self, now: datetime) -> None:
        """Decides whether the attempt is over, and if so condemns what still runs."""
        if not self.attempt.outcome and (result := self._result(now)):
            self.conclude(result)
        is_in_warning = self.attempt.outcome == Outcome.PREEMPTED and not self.row.stop_requested
        if self.attempt.outcome and not is_in_warning:
            for run in self.live_runs:
                if not run.outcome or run.end_after:
                    self.condemn(run, Result(Outcome.STOPPED, self.attempt.message), now)

    def settle(self, now: datetime) -> bool:
        """Brings the job's state up to date. Returns whether an attempt has just ended."""
        if not self.attempt.started_at and any(run.started_at for run in self.attempt.runs):
            self.attempt.started_at = min(r.started_at for r in self.attempt.runs if r.started_at)
            self.row.started_at = self.row.started_at or self.attempt.started_at
            self.event("Started", "Its command has begun.")
        if self.attempt.outcome and not self.live_runs:
            self._end_attempt(now)
            return True
        self._show(*self._standing())
        return False

    def _result(self, now: datetime) -> Result | None:
        runs = self._runs_by_rank()
        ended = {rank: result for rank in runs if (result := self._task_result(runs[rank]))}
        if result := completion.attempt_result(self.spec, self.tasks, ended) if ended else None:
            return result
        if self.row.stop_requested:
            return _STOPPED
        limit = policy.time_limit_seconds(self.spec, self._settings)
        if limit and (now - (self.attempt.started_at or now)).total_seconds() >= limit:
            return Result(Outcome.TIMED_OUT, f"It ran past its time limit of {limit} seconds.")
        return None

    def _task_result(self, runs: Sequence[RunRow]) -> Result | None:
        if not runs[-1].outcome:
            return None
        results = [Result(Outcome(str(run.outcome)), run.message, run.exit_code) for run in runs]
        return completion.task_result(self.spec, self.tasks[runs[0].rank], results)

    def _end_attempt(self, now: datetime) -> None:
        attempt, row = self.attempt, self.row
        # Peers often crash before anyone knows that a machine is gone. That is not their failure.
        lost = next((run for run in attempt.runs if run.outcome == Outcome.LOST), None)
        if lost and self.spec.gang and attempt.outcome == Outcome.FAILED:
            self.conclude(Result(Outcome.LOST, f"Task {self.tasks[lost.rank]}: {lost.message}"))
        attempt.ended_at, self.warning = now, ""
        outcome = Outcome(str(attempt.outcome))
        if not completion.runs_again(self.spec, outcome, row.user_retries):
            self._finish(Result(outcome, attempt.message, attempt.exit_code), now)
        elif row.stop_requested:
            self._finish(_STOPPED, now)
        else:
            self._retry(outcome, now)

    def _retry(self, outcome: Outcome, now: datetime) -> None:
        row, ended = self.row, self.attempt
        lasted = now - (ended.started_at or now)
        delay = completion.retry_delay(outcome, row.user_retries + row.platform_retries, lasted)
        free = " This uses none of its retries." if outcome.is_interruption else ""
        self.event("Retrying", f"{ended.message} The job will run again.{free}", warning=True)
        if outcome is Outcome.PREEMPTED:
            row.preemptions += 1
        elif outcome.is_interruption:
            row.platform_retries += 1
        else:
            row.user_retries += 1
        row.attempt_number += 1
        self.attempt = AttemptRow(
            job_id=row.id, number=row.attempt_number, created_at=now, not_before=now + delay
        )
        self._session.add(self.attempt)
        seconds = delay // timedelta(seconds=1)
        self._show(State.QUEUED, f"{ended.message} It rejoins the queue after {seconds} s.")

    def _finish(self, result: Result, now: datetime) -> None:
        row, state = self.row, result.outcome.final_state
        row.outcome, row.exit_code, row.completed_at = result.outcome, result.exit_code, now
        self._file.secrets = None
        self._show(state, result.message)
        self.event(state.capitalize(), result.message, warning=state is State.FAILED)

    def _standing(self) -> tuple[State, str]:
        live = self.live_runs
        if self.row.stop_requested:
            return State.STOPPING, "Its tasks have been told to end."
        if not live and self.row.state == State.QUEUED:
            return State.QUEUED, self.row.reason
        if not live:
            return State.QUEUED, self._why_between_runs()
        starting = [run for run in live if not run.started_at]
        state = State.STARTING if len(starting) == len(live) else State.RUNNING
        if self.attempt.outcome:
            return State.RUNNING if self.attempt.started_at else state, self.attempt.message
        if state is State.STARTING:
            # One that has no address yet is the one that the others wait for.
            slowest = min(starting, key=lambda run: bool(run.address))
            return state, f"Task {self.tasks[slowest.rank]}: {slowest.message}"
        return state, self.warning

    def _why_between_runs(self) -> str:
        """For a job that is no gang. The scheduler says nothing until a task's delay is over."""
        waiting = self.unplaced()
        for run in reversed(self.attempt.runs):
            if run.rank in waiting:
                return f"Task {self.tasks[run.rank]}: {run.message} It will run again."
        return "Its other tasks are waiting for their turn."

    def _show(self, state: State, reason: str) -> None:
        # Even a value that is the same gives the next commit a row to examine.
        if (self.row.state, self.row.reason) != (state, reason):
            self.row.state, self.row.reason = state, reason
        if state is not State.QUEUED and self.row.queue_place is not None:
            self.row.queue_place = None

    def _runs_by_rank(self) -> dict[int, list[RunRow]]:
        runs = defaultdict(list)
        for run in self.attempt.runs:
            runs[run.rank].append(run)
        return runs
