"""One step of one experiment: end the trials whose jobs have ended, then stop or start others."""

import math
from collections import Counter
from collections.abc import Callable
from functools import cached_property

from sqlalchemy import func, select
from sqlalchemy.orm import Session

from pai_platform.accounts import User
from pai_platform.accounts.rows import require_enabled
from pai_platform.accounts.virtual_clusters import with_added
from pai_platform.errors import ApiError, QuotaExceededError
from pai_platform.experiments.rows import enforce_stop, read_experiment, tell_to_stop
from pai_platform.experiments.searchers import Result, Search
from pai_platform.experiments.states import ExperimentState, TrialState
from pai_platform.experiments.trial_jobs import JobMaker
from pai_platform.jobs import State
from pai_platform.settings import Settings
from pai_platform.store import Database, utc_now
from pai_platform.store.account_tables import UserRow
from pai_platform.store.experiment_tables import ExperimentRow, TrialRow
from pai_platform.store.job_tables import JobRow

BeforeJudging = Callable[[Session, int], object]
"""Takes in what a trial, given by its id, has reported last. Its job has just ended."""

STARTS_PER_STEP = 20
"""The experiment's reports wait while a step holds its lock."""
LONGEST_HISTORY = 2000
MAX_UNFINISHED_JOBS = 5000
"""For each user. Trials count against no rate limit, and the scheduler weighs every queued job."""


class Step:
    """The caller holds the experiment's lock, and commits all of the step or none of it."""

    def __init__(
        self, database: Database, session: Session, settings: Settings, row: ExperimentRow
    ) -> None:
        self._database, self._session, self._settings, self._row = database, session, settings, row
        self._experiment = read_experiment(row)
        self._search = Search(self._experiment)
        self._its_trials = TrialRow.experiment_id == row.id

    def take(self, before_judging: BeforeJudging) -> None:
        row = self._row
        row.has_news = False
        if self._owner is None and row.state != ExperimentState.STOPPING:
            row.state, row.reason = ExperimentState.STOPPING, "Its owner has been removed."
        with_jobs = select(TrialRow, JobRow).outerjoin(JobRow, JobRow.id == TrialRow.job_id)
        unfinished = with_jobs.where(self._its_trials, TrialRow.ended_at.is_(None))
        trials = []
        for trial, job in self._session.execute(unfinished.order_by(TrialRow.id)).all():
            if trial.state == TrialState.RUNNING and (job is None or job.completed_at):
                before_judging(self._session, trial.id)
                self._judge(trial, job)
            self._hold_back(trial)
            trials += [] if trial.ended_at else [trial]

        begun = self._begun()
        has_more = begun.total() < self._search.max_trials and row.state != ExperimentState.STOPPING
        if not (trials or has_more):
            self._finish()
        elif row.state == ExperimentState.ACTIVE:
            self._start(trials, begun)

    def _judge(self, trial: TrialRow, job: JobRow | None) -> None:
        trial.restarts += job.user_retries if job else 0
        ending = job.state if job else State.STOPPED
        # A script that listens exits cleanly when it is paused, and has not finished for that.
        has_finished = ending == State.SUCCEEDED and not (trial.stop and trial.is_listening)
        if trial.stop and trial.stop != TrialState.PAUSED:
            self._end(trial, TrialState(trial.stop), trial.reason)
        elif job and ending == State.FAILED:
            # As in Determined, it counts at the rung that it was heading for, as the worst.
            trial.rung_scores = [*trial.rung_scores, math.inf]
            self._end(trial, TrialState.ERRORED, job.reason)
        elif has_finished:
            self._end(trial, TrialState.COMPLETED, "")
        elif trial.stop:
            trial.state = TrialState.PAUSED
        elif job and not job.stop_requested:
            self._end(trial, TrialState.CANCELED, job.reason)  # By the platform, which says why.
        else:
            self._end(trial, TrialState.CANCELED, "Its job was stopped.")

    def _hold_back(self, trial: TrialRow) -> None:
        is_canceled = self._row.state == ExperimentState.STOPPING
        to_be = TrialState.CANCELED if is_canceled else TrialState.PAUSED
        reason = f"Its experiment was {to_be}."
        if trial.state == TrialState.PAUSED and is_canceled:
            self._end(trial, to_be, reason)
        elif trial.state == TrialState.RUNNING and self._row.state != ExperimentState.ACTIVE:
            tell_to_stop(self._session, trial, self._experiment, to_be, reason)
        elif trial.state == TrialState.RUNNING and trial.stop:
            enforce_stop(self._session, trial)

    def _start(self, trials: list[TrialRow], begun: Counter[int]) -> None:
        paused = [trial for trial in trials if trial.state == TrialState.PAUSED]
        unfinished = Counter(trial.bracket for trial in trials)
        self._row.reason = ""
        if not paused and self._search.next_bracket(begun, unfinished) is None:
            return
        try:
            maker = self._job_maker()
        except ApiError as refusal:
            self._row.reason = f"No trial can start for now. {refusal.message}"
            return
        for _ in range(STARTS_PER_STEP):
            if paused:
                maker.submit(self._session, self._row, paused.pop(0))
            elif (bracket := self._search.next_bracket(begun, unfinished)) is not None:
                maker.submit(self._session, self._row, self._new_trial(bracket))
                begun[bracket] += 1
                unfinished[bracket] += 1
            else:
                return
        self._row.has_news = True

    def _new_trial(self, bracket: int) -> TrialRow:
        search = self._search
        last = self._session.scalar(select(func.max(TrialRow.number)).where(self._its_trials))
        number = 0 if last is None else last + 1
        point = search.propose(number, self._history() if search.learns else ())
        trial = TrialRow(
            experiment_id=self._row.id,
            number=number,
            bracket=bracket,
            seed=search.trial_seed(number),
            point=point,
            hyperparameters=search.space.hyperparameters(point),
            state=TrialState.RUNNING,
            created_at=utc_now(),
        )
        self._session.add(trial)
        self._session.flush()
        return trial

    def _history(self) -> list[Result]:
        """A trial that has ended with no result marks a place to keep away from."""
        query = select(TrialRow.point, TrialRow.score, TrialRow.ended_at).where(
            self._its_trials, TrialRow.state != TrialState.CANCELED
        )
        latest = self._session.execute(query.order_by(TrialRow.id.desc()).limit(LONGEST_HISTORY))
        return [
            Result(point, (math.inf if score is None else score) if ended_at else None)
            for point, score, ended_at in reversed(latest.all())
        ]

    def _begun(self) -> Counter[int]:
        """For each bracket, the trials that count against its number."""
        invalid = func.count().filter(TrialRow.state == TrialState.INVALID)
        query = select(TrialRow.bracket, func.count(), invalid).where(self._its_trials)
        counts = self._session.execute(query.group_by(TrialRow.bracket))
        free = self._search.free_replacements
        return Counter({bracket: total - min(void, free) for bracket, total, void in counts})

    def _finish(self) -> None:
        row = self._row
        states = set(
            self._session.scalars(select(TrialRow.state).where(self._its_trials).distinct())
        )
        row.ended_at, row.secrets = utc_now(), None
        if row.state == ExperimentState.STOPPING:
            row.state = ExperimentState.CANCELED
        elif states & {TrialState.COMPLETED, TrialState.STOPPED}:
            row.state, row.reason = ExperimentState.COMPLETED, ""
        elif states == {TrialState.CANCELED}:
            row.state, row.reason = ExperimentState.CANCELED, "The jobs of its trials were stopped."
        else:
            failed = select(TrialRow).where(self._its_trials, TrialRow.state != TrialState.CANCELED)
            last = self._session.scalars(failed.order_by(TrialRow.id.desc()).limit(1)).one()
            row.state = ExperimentState.ERRORED
            row.reason = f"No trial ended well. Trial {last.id}: {last.reason}"

    def _end(self, trial: TrialRow, state: TrialState, reason: str) -> None:
        trial.state, trial.reason, trial.ended_at = state, reason, utc_now()
        is_compared = self._search.max_trials > 1 and state == TrialState.COMPLETED
        if is_compared and trial.score is None and not trial.notice:
            trial.notice = f"It reported no validation metric `{self._row.metric}`."

    def _job_maker(self) -> JobMaker:
        """Rights are checked anew for each trial, as they are for each job."""
        assert self._owner is not None
        require_enabled(self._owner)
        own = select(func.count(JobRow.id)).where(JobRow.username == self._owner.name)
        unfinished = self._session.execute(own.where(JobRow.completed_at.is_(None))).scalar_one()
        if unfinished >= MAX_UNFINISHED_JOBS:
            raise QuotaExceededError(f"Its owner has {unfinished:,} jobs that have not ended.")
        settings = with_added(self._session, self._settings)
        user = User.of(self._owner, settings)
        return JobMaker.checked(self._database, settings, user, self._experiment)

    @cached_property
    def _owner(self) -> UserRow | None:
        return self._session.scalar(select(UserRow).where(UserRow.uid == self._row.uid))
