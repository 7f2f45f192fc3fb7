"""The process that runs jobs: `python3 -m pai_platform scheduler`.

PostgreSQL holds what should run and Kubernetes what does. Each pass commits its decisions before
it acts on them, and every act is safe to repeat, so the process may be killed at any moment.
"""

import gc
import logging
import tempfile
from pathlib import Path

from pai_platform.jobs.archiving import open_artifacts
from pai_platform.jobs.controller.kubernetes import Kubernetes
from pai_platform.jobs.controller.leader import lead
from pai_platform.settings import Settings
from pai_platform.store import UNREACHABLE, Database

logger = logging.getLogger(__name__)


def main(settings: Settings) -> None:
    kubernetes = Kubernetes.from_service_account(settings.job_namespace)
    database = Database(settings.database_url.get_secret_value())
    artifacts = open_artifacts(settings)
    ready = Path(tempfile.gettempdir(), "ready")  # For the readiness probe.
    # Reading one pod makes hundreds of objects that die at once, and the default is 700.
    gc.set_threshold(20_000)
    while True:
        try:
            database.wait_until_reachable()
            database.migrate()
            lead(database, settings, kubernetes, artifacts, on_ready=ready.touch)
        except UNREACHABLE as error:
            logger.warning("Lost the database. Running tasks go on. %s", str(error).splitlines()[0])
