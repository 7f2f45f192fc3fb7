"""Choosing the artifact store and, if it has a bucket, moving there what is complete."""

import logging
import time
from pathlib import PurePosixPath
from threading import Thread
from typing import TYPE_CHECKING

from sqlalchemy import select

from pai_platform.errors import ApiError
from pai_platform.jobs.tasks import log_folder
from pai_platform.settings import Settings
from pai_platform.store import Database
from pai_platform.store.artifacts import ArtifactStore, FolderStore
from pai_platform.store.job_tables import JobRow

if TYPE_CHECKING:
    from pai_platform.store.bucket import BucketStore

logger = logging.getLogger(__name__)

PAUSE_SECONDS = 5


def open_artifacts(settings: Settings) -> ArtifactStore:
    return _bucket_store(settings) or FolderStore(settings.artifact_folder)


def start_archiving(database: Database, settings: Settings) -> None:
    if store := _bucket_store(settings):
        Thread(target=_keep_archiving, args=(database, store), daemon=True).start()


def archive(database: Database, store: "BucketStore") -> None:
    """Uploaded code, the parts of checkpoints, and the logs of the jobs that have ended."""
    for artifact in [*store.local.under("code"), *store.local.under("checkpoints")]:
        if not PurePosixPath(artifact.key).name.startswith("."):
            store.move_to_bucket(artifact.key)

    # A job that this listing finds exists, so the query after it tells whether it has ended.
    folders = {"/".join(found.key.split("/")[:2]) for found in store.local.under("logs")}
    with database.transaction() as session:
        unfinished = session.scalars(select(JobRow.key).where(JobRow.completed_at.is_(None)))
        folders -= set(map(log_folder, unfinished))
    for folder in folders:
        for artifact in list(store.local.under(folder)):
            if artifact.key.endswith(".log"):
                store.move_to_bucket(artifact.key)
        store.local.delete(folder)


def _keep_archiving(database: Database, store: "BucketStore") -> None:
    last_trouble = ""
    while True:
        trouble = ""
        try:
            archive(database, store)
        except Exception as error:
            if (trouble := str(error)) != last_trouble:
                unexpected = not isinstance(error, ApiError)
                logger.warning("Artifacts wait on the master. %s", trouble, exc_info=unexpected)
        last_trouble = trouble
        time.sleep(PAUSE_SECONDS)


def _bucket_store(settings: Settings) -> "BucketStore | None":
    if settings.artifact_bucket is None:
        return None
    # Its library costs memory that most clusters need not pay.
    from pai_platform.store.bucket import BucketStore

    return BucketStore(FolderStore(settings.artifact_folder), settings.artifact_bucket)
