"""Where a trial's results are kept: on the server, or off the cluster in a folder."""

from __future__ import annotations

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, Mapping, NamedTuple, Sequence

from pai_formats.checkpoints import SavedFile
from pai_formats.metrics import Report


class Saved(NamedTuple):
    """The checkpoint that a trial starts from."""

    id: str
    step: int
    metadata: dict[str, Any]


class Record(ABC):
    stop_reason: str | None = None
    """The latest word on why the trial should stop."""

    @abstractmethod
    def open(self) -> Saved | None: ...

    @abstractmethod
    def add(self, reports: Sequence[Report], progress: float | None) -> None:
        """Tries once, and renews `stop_reason`. Adding the same reports again changes nothing."""

    @abstractmethod
    def restore(self, saved: Saved, scratch: Path) -> Path:
        """The folder of its files. `scratch` is a path that it may use for that."""

    @abstractmethod
    def new_checkpoint(self) -> str:
        """An id, for all ranks to send files to."""

    @abstractmethod
    def send_files(self, checkpoint: str, folder: Path) -> list[SavedFile]: ...

    @abstractmethod
    def commit(
        self, checkpoint: str, step: int, files: Sequence[SavedFile], metadata: Mapping[str, Any]
    ) -> None:
        """Only now does the checkpoint exist."""

    @abstractmethod
    def reject_hyperparameters(self) -> None: ...
