"""A trial's record off the cluster: plain files in one folder."""

from __future__ import annotations

import json
import logging
import shutil
import tempfile
import time
from pathlib import Path
from typing import Any, Mapping, Sequence

from pai_client.tracking.checkpoint_files import sizes_in
from pai_client.tracking.record import Record, Saved
from pai_formats.checkpoints import SavedFile
from pai_formats.metrics import Report, to_json
from pai_formats.problems import PaiError, Problem

logger = logging.getLogger("pai_client")

_RUNS = Path("pai-runs")
_LATEST = "latest.json"


class FolderRecord(Record):
    def __init__(
        self, folder: str | Path | None, hyperparameters: Mapping[str, Any], *, is_chief: bool
    ) -> None:
        self._folder = Path(folder or _RUNS).absolute()
        if not is_chief:
            return
        self._folder.mkdir(parents=True, exist_ok=True)
        if folder is None:
            prefix = time.strftime("%Y%m%d-%H%M%S-")
            self._folder = Path(tempfile.mkdtemp(prefix=prefix, dir=self._folder))
            logger.warning("pai: This is no trial on a cluster, so results go to %s", self._folder)
        text = json.dumps(hyperparameters, indent=2, default=repr)
        (self._folder / "hyperparameters.json").write_text(text + "\n")

    def open(self) -> Saved | None:
        latest = self._folder / _LATEST
        try:
            return Saved(**json.loads(latest.read_bytes()))
        except FileNotFoundError:
            return None
        except (ValueError, TypeError):
            cause = "This no longer says which checkpoint is the latest."
            raise PaiError(Problem(cause, "Remove it to start afresh.", str(latest))) from None

    def add(self, reports: Sequence[Report], progress: float | None) -> None:
        if not reports:
            return
        with (self._folder / "metrics.jsonl").open("a") as file:
            for group, step, values in reports:
                numbers = {name: to_json(value) for name, value in values.items()}
                print(json.dumps({"step": step, group: numbers}), file=file)

    def restore(self, saved: Saved, scratch: Path) -> Path:
        return self._folder / saved.id

    def new_checkpoint(self) -> str:
        return tempfile.mkdtemp(prefix=".partial-", dir=self._folder)

    def send_files(self, checkpoint: str, folder: Path) -> list[SavedFile]:
        files = [SavedFile(name, size, []) for name, size in sizes_in(folder)]
        for file in files:
            copy = Path(checkpoint, file.path)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(folder / file.path, copy)
        return files

    def commit(
        self, checkpoint: str, step: int, files: Sequence[SavedFile], metadata: Mapping[str, Any]
    ) -> None:
        target, repeats = self._folder / f"checkpoint-{step}", 1
        while target.exists():
            repeats += 1
            target = self._folder / f"checkpoint-{step}.{repeats}"
        Path(checkpoint).rename(target)
        pointer = self._folder / f".{_LATEST}"
        pointer.write_text(json.dumps(Saved(target.name, step, dict(metadata))._asdict()))
        pointer.replace(self._folder / _LATEST)

    def reject_hyperparameters(self) -> None:
        raise PaiError(Problem("The script rejects these hyperparameters.", "Choose others."))
