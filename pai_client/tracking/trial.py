"""One run of a training script, as the script sees it."""

from __future__ import annotations

import atexit
import os
import signal
import tempfile
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Iterator, Mapping, NoReturn, SupportsFloat

from pai_client.tracking.ranks import Ranks
from pai_client.tracking.record import Record
from pai_client.tracking.reporter import Reporter
from pai_client.tracking.termination import Termination
from pai_formats import checkpoints
from pai_formats.metrics import MAX_SERIES, TRAINING, VALIDATION, checked_report, checked_step
from pai_formats.problems import PaiError, Problem


class Trial:
    """Made by `start`. Every rank makes the same calls, and rank 0's results are recorded."""

    def __init__(self, description: Mapping[str, Any], record: Record, ranks: Ranks) -> None:
        self.id: int | None = description.get("trial_id")
        self.experiment_id: int | None = description.get("experiment_id")
        self.hyperparameters: dict[str, Any] = description["hyperparameters"]
        self.data: dict[str, Any] = description.get("data", {})
        self.seed: int = description.get("seed", 0)
        self.length: int | None = description.get("length")
        self.time_metric: str | None = description.get("time_metric")
        """The searcher's `max_time` or `max_length`, if it has one, and what that counts."""
        self.rank, self.world_size = ranks.rank, ranks.size
        self.stop_reason: str | None = None
        """Why `should_stop` is true, in one word."""

        self._record, self._ranks = record, ranks
        self._saved = record.open()
        self.step = self._saved.step if self._saved else 0
        self.metadata = self._saved.metadata if self._saved else {}
        """Both are of the checkpoint that `restore` gives."""
        self._restored: Path | None = None
        self._scratch = tempfile.TemporaryDirectory(prefix="pai-")
        self._reporter = Reporter(record) if ranks.is_chief else None
        self._termination = Termination()
        self._process: int | None = os.getpid()
        atexit.register(self.close)

    def __enter__(self) -> Trial:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        self.close()
        # Only the platform's own requests tell it that a clean exit is not the end of training.
        if kind is None and self.stop_reason == "terminated":
            raise SystemExit(128 + signal.SIGTERM)
        if kind is None and self.stop_reason == "replaced":
            raise SystemExit("pai: The server takes nothing more from this attempt.")

    def report_training(self, step: int, metrics: Mapping[str, SupportsFloat]) -> None:
        self.report(TRAINING, step, metrics)

    def report_validation(self, step: int, metrics: Mapping[str, SupportsFloat]) -> None:
        """The searcher reads these, and they rank the checkpoint of the same step."""
        self.report(VALIDATION, step, metrics)

    def report(self, group: str, step: int, metrics: Mapping[str, SupportsFloat]) -> None:
        """Returns at once. A second value for the same step replaces the first."""
        self._require_open()
        report = checked_report(group, step, metrics)
        if len(report.values) > MAX_SERIES:
            cause = f"A trial has at most {MAX_SERIES:,} metrics."
            raise PaiError(Problem(cause, "Report fewer, and save the rest in a checkpoint."))
        if self._reporter and report.values:
            self._reporter.add(report)

    def report_progress(self, fraction: float) -> None:
        """For a trial with no `length`, from which the platform could tell."""
        if not 0 <= fraction <= 1:
            raise PaiError(Problem(f"{fraction} is not a progress.", "Give one from 0 to 1."))
        if self._reporter:
            self._reporter.progress = float(fraction)

    def should_stop(self) -> bool:
        """Whether to save a checkpoint and leave. All ranks must call it, and get one answer.

        After a validation it waits a moment for the searcher's verdict.
        """
        self._require_open()
        self._termination.watch()
        if self.stop_reason is None:
            self.stop_reason = next(filter(None, self._ranks.gather(self._own_reason())), None)
        return self.stop_reason is not None

    def restore(self) -> Path | None:
        """A folder with the latest checkpoint's files, or None on a first run."""
        self._require_open()
        if self._saved and not self._restored:
            self._restored = self._record.restore(self._saved, Path(self._scratch.name, "restored"))
        return self._restored

    @contextmanager
    def checkpoint(
        self, step: int, metadata: Mapping[str, Any] | None = None, *, sharded: bool = False
    ) -> Iterator[Path]:
        """An empty folder, whose files are stored when the block ends, unless it raises.

        Only rank 0's are kept. With `sharded`, all ranks must enter, and their files are merged.
        """
        self._require_open()
        step, metadata = checked_step(step), dict(metadata or {})
        checkpoints.check_metadata(metadata)
        with tempfile.TemporaryDirectory(dir=self._scratch.name) as folder:
            yield Path(folder)
            if sharded or self._ranks.is_chief:
                self._store(Path(folder), step, metadata, self._ranks if sharded else Ranks(0, 1))

    def reject_hyperparameters(self) -> NoReturn:
        """Ends the script. The search tries others, and does not count this trial."""
        self._record.reject_hyperparameters()
        raise SystemExit(0)

    def close(self) -> None:
        """Waits until all metrics are recorded. The end of `with`, or of the script, calls it."""
        if self._process != os.getpid():
            return
        self._process = None
        atexit.unregister(self.close)
        try:
            if self._reporter:
                self._reporter.close()
        finally:
            self._termination.stop_watching()
            self._ranks.close()
            self._scratch.cleanup()

    def _own_reason(self) -> str | None:
        if self._reporter:
            self._reporter.await_verdict()
        warning = os.environ.get("PAI_PREEMPTION_FILE")
        if warning and Path(warning).exists():
            return "preempted"
        if self._reporter and self._record.stop_reason:
            return self._record.stop_reason
        return "terminated" if self._termination.is_requested else None

    def _store(self, folder: Path, step: int, metadata: dict[str, Any], ranks: Ranks) -> None:
        checkpoint = ranks.gather(self._record.new_checkpoint() if ranks.is_chief else None)[0]
        shares = ranks.gather(self._record.send_files(checkpoint, folder))
        files = [checkpoints.SavedFile(*file) for share in shares for file in share]
        checkpoints.check_files([(file.path, file.size) for file in files])
        if self._reporter:
            # A resumed trial will not report these steps again, and retention goes by them.
            self._reporter.flush()
            self._record.commit(checkpoint, step, files, metadata)
        ranks.gather(None)  # A rank that left now could end the job before the commit.

    def _require_open(self) -> None:
        if self._process is None:
            raise PaiError(Problem("The trial is closed.", "Use it inside its `with` block."))
