"""Sends reports from a thread of its own, in order, so that training never waits for them."""

from __future__ import annotations

import logging
import threading
import time
from collections import deque

from pai_client.tracking.record import Record
from pai_client.tracking.task_server import LONGEST_OUTAGE_SECONDS, OutageError
from pai_formats.metrics import MAX_BATCH_POINTS, VALIDATION, Report, in_batches
from pai_formats.problems import Problem

logger = logging.getLogger("pai_client")

MAX_BACKLOG_POINTS = 500_000
_PAUSE_SECONDS = 2.0
_VERDICT_SECONDS = 10.0


class Reporter:
    def __init__(self, record: Record) -> None:
        self.progress: float | None = None
        self._progress_sent: float | None = None
        self._record = record
        self._changed = threading.Condition()
        self._is_wanted = threading.Event()
        self._waiting: deque[Report] = deque()
        self._backlog_points = self._backlog_validations = 0
        self._is_away = self._is_closed = self._has_dropped = False
        self._thread = threading.Thread(target=self._run, name="pai-reporter", daemon=True)
        self._thread.start()

    def add(self, report: Report) -> None:
        is_validation = report.group == VALIDATION
        with self._changed:
            if self._backlog_points >= MAX_BACKLOG_POINTS and not is_validation:
                self._tell_of_dropping()
                return
            self._waiting.append(report)
            self._backlog_points += len(report.values)
            self._backlog_validations += is_validation
        if is_validation or self._backlog_points >= MAX_BATCH_POINTS:
            self._is_wanted.set()

    def await_verdict(self) -> None:
        """On the validations so far. Training goes on without one if the server is away."""
        with self._changed:
            self._changed.wait_for(
                lambda: self._is_away or not self._backlog_validations, _VERDICT_SECONDS
            )

    def flush(self) -> None:
        self._is_wanted.set()
        with self._changed:
            if not self._changed.wait_for(self._has_sent_all, LONGEST_OUTAGE_SECONDS):
                cause = f"{self._backlog_points:,} points could not be sent to the server."
                raise OutageError(Problem(cause, "Ask an admin whether the platform runs."))

    def close(self) -> None:
        try:
            self.flush()
        finally:
            self._is_closed = True
            self._is_wanted.set()

    def _has_sent_all(self) -> bool:
        return not self._backlog_points and self.progress == self._progress_sent

    def _run(self) -> None:
        unsent: deque[list[Report]] = deque()
        while True:
            self._is_wanted.wait(_PAUSE_SECONDS)
            self._is_wanted.clear()
            if self._is_closed:
                return
            with self._changed:
                reports, self._waiting = self._waiting, deque()
            unsent.extend(in_batches(reports))
            if not unsent:
                self._send([])  # For the answer, which tells of a pause.
            while unsent and self._send(unsent[0]):
                unsent.popleft()
            if unsent:
                # Nothing may hurry this: a script that reports quickly would hammer the server.
                time.sleep(0.5)
                self._is_wanted.set()

    def _send(self, batch: list[Report]) -> bool:
        """Whether the batch is done with."""
        is_away, progress = False, self.progress
        try:
            self._record.add(batch, None if progress == self._progress_sent else progress)
        except OutageError:
            is_away = True
        except Exception as error:  # Whatever it is, training matters more.
            if batch:
                logger.warning("pai: Metrics were not recorded. %s", error)
        with self._changed:
            self._is_away = is_away
            if not is_away:
                self._progress_sent = progress
                self._backlog_points -= sum(len(report.values) for report in batch)
                self._backlog_validations -= sum(report.group == VALIDATION for report in batch)
            self._changed.notify_all()
        return not is_away

    def _tell_of_dropping(self) -> None:
        if not self._has_dropped:
            self._has_dropped = True
            logger.warning(
                "pai: %s points wait to be sent. Until there is room, only validations are kept.",
                f"{MAX_BACKLOG_POINTS:,}",
            )
