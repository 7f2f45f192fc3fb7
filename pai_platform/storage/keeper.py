"""Gives every user their folders, measures them, and closes those that are over quota."""

import json
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from threading import Thread

from sqlalchemy import select

from pai_platform.errors import ApiError, UnavailableError
from pai_platform.settings import Settings
from pai_platform.storage import folders, quotas
from pai_platform.storage.failures import reaching
from pai_platform.storage.layout import TOP, Owner
from pai_platform.store import Database
from pai_platform.store.job_tables import JobRow

logger = logging.getLogger(__name__)

BUSY_SECONDS, IDLE_SECONDS = 5, 3600
"""Between measurements, for a user with a job or a full quota, and for the others."""
REST_FACTOR = 10
"""Many files are measured more seldom: a measurement takes no more than a tenth of the time."""
REPEAT_SECONDS = 60
ABANDONED_UPLOAD_SECONDS = 7 * 24 * 3600
RULES_FILE = "etc/seaweedfs/filer.conf"


class Keeper:
    def __init__(self, database: Database, settings: Settings) -> None:
        self._database, self._settings = database, settings
        self._measured: dict[int, tuple[float, float]] = {}
        """By uid: when the last measurement ended, and how long it took."""
        self._were_busy: set[str] = set()
        self._rules, self._rules_written_at = "", 0.0

    def start(self) -> None:
        # Apart, so that a long measurement keeps nobody waiting who has just made room.
        for chore in (self.measure, self.enforce):
            Thread(target=self._repeat, args=(chore,), daemon=True).start()

    def measure(self) -> None:
        try:
            with reaching(self._settings, "the users' folders") as top:
                self._measure_those_due(top)
        except UnavailableError:
            self._measured, self._rules = {}, ""  # The storage may come back empty.
            raise

    def enforce(self) -> None:
        """SeaweedFS refuses to write below the folders that its rules call read-only."""
        if not self._settings.storage.is_built_in:
            return
        with reaching(self._settings, "the quotas' rules") as top:
            usages = quotas.usages(self._database, self._settings)
            full = [Owner(usage.name, usage.uid) for usage in usages if usage.is_full]
            closed = [f"/{TOP}/{folder}/" for o in full for folder in (o.home, o.data_sets)]
            locations = [{"locationPrefix": prefix, "readOnly": True} for prefix in closed]
            rules = json.dumps({"locations": locations})
            # It forgets them if it starts before the disks that hold the file.
            is_old = full and time.monotonic() - self._rules_written_at > REPEAT_SECONDS
            if rules != self._rules or is_old:
                (top.parent / RULES_FILE).write_text(rules)
                self._rules, self._rules_written_at = rules, time.monotonic()

    def _measure_those_due(self, top: Path) -> None:
        """Somebody whose job has ended is measured once more."""
        busy = self._busy_users()
        self._were_busy |= busy
        for usage in quotas.usages(self._database, self._settings):
            if not self._is_due(usage, is_busy=usage.is_full or usage.name in self._were_busy):
                continue
            began_at = time.monotonic()
            try:
                self._measure(top, Owner(usage.name, usage.uid, self._settings.storage.is_built_in))
            except OSError as error:
                logger.warning("The files of %s cannot be measured: %s", usage.name, error.strerror)
            except RecursionError:
                logger.warning("The folders of %s are nested too deeply to measure.", usage.name)
            self._measured[usage.uid] = time.monotonic(), time.monotonic() - began_at
            self._were_busy -= {usage.name} - busy

    def _is_due(self, usage: quotas.Usage, *, is_busy: bool) -> bool:
        if usage.uid not in self._measured:
            return True
        ended_at, took = self._measured[usage.uid]
        rest = max(BUSY_SECONDS if is_busy else IDLE_SECONDS, REST_FACTOR * took)
        return time.monotonic() - ended_at >= rest

    def _measure(self, top: Path, owner: Owner) -> None:
        folders.provide(top, owner)
        for upload in (top / owner.uploads).iterdir():
            with suppress(FileNotFoundError):
                if time.time() - upload.stat().st_mtime > ABANDONED_UPLOAD_SECONDS:
                    upload.unlink()
        used = sum(folders.bytes_below(top / folder) for folder in owner.folders)
        quotas.record(self._database, owner.uid, min(used, quotas.MOST_BYTES))

    def _busy_users(self) -> set[str]:
        unfinished = select(JobRow.username).where(JobRow.completed_at.is_(None))
        with self._database.transaction() as session:
            return set(session.scalars(unfinished.distinct()))

    def _repeat(self, chore: Callable[[], None]) -> None:
        last_trouble = ""
        while True:
            try:
                chore()
                last_trouble = ""
            except Exception as error:
                if str(error) != last_trouble:
                    logger.warning("%s", error, exc_info=not isinstance(error, ApiError))
                last_trouble = str(error)
            time.sleep(1)
