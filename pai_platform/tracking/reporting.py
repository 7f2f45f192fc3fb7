"""All that a trial's task may ask and tell. Every call is safe to repeat."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self
from uuid import UUID

from sqlalchemy.orm import Session

from pai_formats.checkpoints import SavedFile
from pai_formats.metrics import Report
from pai_platform import experiments, jobs
from pai_platform.errors import NoTrialError
from pai_platform.experiments import TrialState
from pai_platform.experiments.warm_start import source_checkpoint
from pai_platform.store import Database
from pai_platform.store.artifacts import ArtifactStore
from pai_platform.store.tracking_tables import TrialRecordRow
from pai_platform.tracking import checkpoints, saving
from pai_platform.tracking.checkpoints import Checkpoint
from pai_platform.tracking.points import show_to_searcher, store_reports
from pai_platform.tracking.records import lock_record

_STOP_REASONS = {TrialState.PAUSED: "paused", TrialState.CANCELED: "canceled"}


@dataclass(frozen=True)
class Start:
    checkpoint: Checkpoint | None
    files: list[SavedFile]
    step: int
    """The checkpoint's, unless that is another trial's."""


@dataclass(frozen=True)
class Reporting:
    database: Database
    artifacts: ArtifactStore
    attempt: jobs.LiveAttempt
    trial: experiments.Trial

    @classmethod
    def of(cls, database: Database, artifacts: ArtifactStore, attempt: jobs.LiveAttempt) -> Self:
        with database.transaction() as session:
            return cls(database, artifacts, attempt, _trial_of(session, attempt))

    def start(self) -> Start:
        with self.database.transaction() as session:
            experiments.mark_listening(session, self.trial.id)
            self._fence(session)
            own = checkpoints.latest_checkpoint(session, self.trial.id)
            if (uuid := own.uuid if own else self._source(session)) is None:
                return Start(None, [], 0)
            found = checkpoints.find_checkpoint(session, uuid)
            return Start(found, checkpoints.checkpoint_files(session, uuid), own.step if own else 0)

    def stop_reason(self) -> str | None:
        with self.database.transaction() as session:
            stop = _trial_of(session, self.attempt).stop
        if stop:
            return _STOP_REASONS.get(stop, "finished")
        return "preempted" if self.attempt.preempted_at else None

    def report(self, reports: Sequence[Report], progress: float | None) -> str:
        """Returns a warning if a limit kept any point out."""
        if not reports and progress is None:
            return ""
        with self.database.transaction() as session:
            show_to_searcher(session, self.trial.id, reports)
            if progress is not None:
                experiments.report_progress(session, self.trial.id, progress)
            self._fence(session)
            return store_reports(session, self.trial.id, reports)

    def reject_hyperparameters(self) -> None:
        with self.database.transaction() as session:
            experiments.report_invalid_hyperparameters(session, self.trial.id)
            self._fence(session)

    def store_part(self, uuid: UUID, sha256: str, content: bytes) -> None:
        with self.database.transaction() as session:
            self._fence(session)
            checkpoint = saving.claim(session, self.trial.id, self.attempt.id, uuid)
            saving.store_part(session, self.artifacts, checkpoint, sha256, content)

    def commit(
        self, uuid: UUID, step: int, files: Sequence[SavedFile], metadata: dict[str, Any]
    ) -> None:
        with self.database.transaction() as session:
            self._fence(session).has_new_checkpoint = True
            checkpoint = saving.claim(session, self.trial.id, self.attempt.id, uuid)
            saving.commit(session, checkpoint, step, files, metadata)

    def read_part(self, uuid: UUID, sha256: str) -> bytes:
        """Of the trial's own checkpoint, or of one that it may begin from."""
        with self.database.transaction() as session:
            owner = checkpoints.find_checkpoint(session, uuid).trial_id
            if owner != self.trial.id and uuid != self._source(session):
                raise checkpoints.no_checkpoint(uuid)
        return checkpoints.read_part(self.artifacts, uuid, sha256)

    def _source(self, session: Session) -> UUID | None:
        return source_checkpoint(session, self.trial.experiment.searcher, self.trial.username)

    def _fence(self, session: Session) -> TrialRecordRow:
        """Undoes the transaction if the attempt has ended.

        The next attempt starts by taking this same lock, so it sees all that this one ever writes.
        """
        record = lock_record(session, self.trial.id)
        jobs.require_live(session, self.attempt)
        return record


def _trial_of(session: Session, attempt: jobs.LiveAttempt) -> experiments.Trial:
    trial = experiments.trial_of_job(session, attempt.username, attempt.job_name)
    if trial is None:
        raise NoTrialError(f"Job {attempt.job_name} is no trial. Use `pai experiment create`.")
    return trial
