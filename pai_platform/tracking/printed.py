"""Metrics from a script with no SDK, which prints them. They are read from its stored log."""

import re
from collections.abc import Iterator

from sqlalchemy import select
from sqlalchemy.orm import Session

from pai_formats.metrics import LINE_MARK, MAX_LINE_BYTES, Report, in_batches, printed_reports
from pai_formats.problems import PaiError
from pai_platform import experiments
from pai_platform.errors import UnavailableError
from pai_platform.jobs import State
from pai_platform.jobs.rows import add_event
from pai_platform.jobs.tasks import log_folder, log_key
from pai_platform.store import Database
from pai_platform.store.artifacts import ArtifactStore
from pai_platform.store.experiment_tables import TrialRow
from pai_platform.store.job_tables import JobRow
from pai_platform.store.tracking_tables import TrialRecordRow
from pai_platform.tracking.points import show_to_searcher, store_reports
from pai_platform.tracking.records import lock_record

BLOCK_BYTES = 2**20

_METRIC_LINE = re.compile(re.escape(LINE_MARK) + rb"[^\r\n]*")
# Echoed by `set -x`, or quoted by a traceback, the line is no report.
_AFTER_A_QUOTE = (b"'", b'"')


def collect_from_running(database: Database, artifacts: ArtifactStore) -> None:
    """Only a log that has grown costs a lock."""
    query = (
        select(TrialRow.id, JobRow.key, JobRow.attempt_number, TrialRecordRow)
        .join(JobRow, JobRow.id == TrialRow.job_id)
        .outerjoin(TrialRecordRow, TrialRecordRow.trial_id == TrialRow.id)
        .where(TrialRow.ended_at.is_(None), ~TrialRow.is_listening, JobRow.state == State.RUNNING)
    )
    with database.transaction() as session:
        running = session.execute(query).all()
    for trial_id, job_key, attempt, record in running:
        key = log_key(job_key, attempt, rank=0, retry=0)
        seen = record.log_offset if record and record.log_key == key else 0
        if (artifacts.local.size(key) or 0) > seen:
            with database.transaction() as session:
                collect_printed(artifacts, session, trial_id)


def collect_printed(artifacts: ArtifactStore, session: Session, trial_id: int) -> None:
    """Takes in what the trial's first task has printed since the last call."""
    _, trial = experiments.lock_experiment_of(session, trial_id)
    job = session.get(JobRow, trial.job_id) if trial.job_id else None
    if job is None or trial.is_listening:
        return
    record = lock_record(session, trial_id)
    # Only the logs of a job that has ended are moved to a bucket.
    store = artifacts if job.completed_at else artifacts.local
    for attempt in range(_attempt_reached(record, job), job.attempt_number + 1):
        key = log_key(job.key, attempt, rank=0, retry=0)
        if key != record.log_key:
            record.log_key, record.log_offset, record.log_has_fault = key, 0, False
        is_final = attempt < job.attempt_number or job.completed_at is not None
        try:
            for block in _new_lines(store, record, is_final):
                _take_in(session, job, record, block)
        except UnavailableError as error:
            _tell(session, job, record, f"The last of them cannot be read. {error}")


def _attempt_reached(record: TrialRecordRow, job: JobRow) -> int:
    _, is_this_job, rest = record.log_key.partition(f"{log_folder(job.key)}/")
    return int(rest.partition("/")[0]) if is_this_job else 0


def _new_lines(store: ArtifactStore, record: TrialRecordRow, is_final: bool) -> Iterator[bytes]:
    """Blocks of whole lines. A progress bar's line may never end, and is cut when it is long."""
    while block := store.read(record.log_key, record.log_offset, BLOCK_BYTES):
        end = max(block.rfind(b"\n"), block.rfind(b"\r")) + 1
        if is_final and len(block) < BLOCK_BYTES:
            end = len(block)
        elif not end:
            end = len(block) - MAX_LINE_BYTES
        if end <= 0:
            return
        record.log_offset += end
        yield block[:end]


def _take_in(session: Session, job: JobRow, record: TrialRecordRow, block: bytes) -> None:
    reports: list[Report] = []
    for line in _METRIC_LINE.finditer(block):
        if block[line.start() - 1 : line.start()] in _AFTER_A_QUOTE:
            continue
        try:
            reports += printed_reports(line[0])
        except PaiError as error:
            [problem] = error.problems
            quoted = repr(line[0][:100].decode(errors="replace"))
            _tell(session, job, record, f"{quoted} is skipped. {problem.cause} {problem.fix}")
    show_to_searcher(session, record.trial_id, reports)
    for batch in in_batches(reports):
        if warning := store_reports(session, record.trial_id, batch):
            _tell(session, job, record, warning)


def _tell(session: Session, job: JobRow, record: TrialRecordRow, message: str) -> None:
    """Once for each log: a script that prints one bad line prints thousands."""
    if not record.log_has_fault:
        record.log_has_fault = True
        add_event(session, job, "BadMetrics", f"Printed metrics: {message}", warning=True)
