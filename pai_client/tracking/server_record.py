"""A trial's record on the cluster."""

from __future__ import annotations

import json
import logging
import uuid
from pathlib import Path
from typing import Any, Mapping, Sequence

from pai_client.tracking.checkpoint_files import assemble, parts_of, sizes_in
from pai_client.tracking.record import Record, Saved
from pai_client.tracking.task_server import ReplacedError, TaskServer
from pai_formats.checkpoints import SavedFile
from pai_formats.metrics import Report

logger = logging.getLogger("pai_client")


class ServerRecord(Record):
    def __init__(self, server: TaskServer) -> None:
        self._server = server
        self._checkpoint: Mapping[str, Any] = {}
        self._warnings: set[str] = set()

    def open(self) -> Saved | None:
        answer = json.loads(self._server.insist("POST", "/trial"))
        self.stop_reason, self._checkpoint = answer["stop"], answer["checkpoint"]
        if not self._checkpoint:
            return None
        return Saved(self._checkpoint["uuid"], answer["step"], self._checkpoint["metadata"])

    def add(self, reports: Sequence[Report], progress: float | None) -> None:
        body = {"reports": reports, "progress": progress}
        try:
            answer = json.loads(self._server.ask("POST", "/reports", body))
        except ReplacedError:
            self.stop_reason = "replaced"
            raise
        self.stop_reason = answer["stop"]
        if answer["warning"] and answer["warning"] not in self._warnings:
            self._warnings.add(answer["warning"])
            logger.warning("pai: %s", answer["warning"])

    def restore(self, saved: Saved, scratch: Path) -> Path:
        def fetch(digest: str) -> bytes:
            return self._server.insist("GET", f"/checkpoints/{saved.id}/parts/{digest}")

        assemble(self._checkpoint, fetch, scratch)
        return scratch

    def new_checkpoint(self) -> str:
        return str(uuid.uuid4())

    def send_files(self, checkpoint: str, folder: Path) -> list[SavedFile]:
        files = []
        for name, size in sizes_in(folder):
            digests = []
            for digest, content in parts_of(folder / name):
                self._server.insist("PUT", f"/checkpoints/{checkpoint}/parts/{digest}", content)
                digests.append(digest)
            files.append(SavedFile(name, size, digests))
        return files

    def commit(
        self, checkpoint: str, step: int, files: Sequence[SavedFile], metadata: Mapping[str, Any]
    ) -> None:
        body = {"step": step, "files": [file._asdict() for file in files], "metadata": metadata}
        self._server.insist("PUT", f"/checkpoints/{checkpoint}", body)

    def reject_hyperparameters(self) -> None:
        self._server.insist("POST", "/invalid-hyperparameters")
