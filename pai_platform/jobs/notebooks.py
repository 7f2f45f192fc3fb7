"""The jobs that serve pages: JupyterLab and TensorBoard."""

from dataclasses import dataclass, field

from sqlalchemy import select

from pai_client import interactive
from pai_formats.jobs import Job, JobSecrets
from pai_platform.errors import NoJobError
from pai_platform.jobs.listing import JobSummary, summarise
from pai_platform.jobs.rows import find_file, find_job, read_job
from pai_platform.store import Database
from pai_platform.store.job_tables import JobFileRow, JobRow

PORTS = {"notebook": interactive.JUPYTER_PORT, "tensorboard": interactive.TENSORBOARD_PORT}


@dataclass(frozen=True)
class Notebook:
    summary: JobSummary
    job: Job
    token: str = field(repr=False)

    @property
    def port(self) -> int:
        return PORTS[str(self.job.interactive)]

    @property
    def base_path(self) -> str:
        """Where its server believes itself to be. TensorBoard's links hold wherever it is."""
        return self.job.environment.get(interactive.BASE_PATH_VARIABLE, "")

    @property
    def path(self) -> str | None:
        """On the gateway's port for notebooks. That of `pai notebook` needs a host to itself."""
        own = f"/{self.job.name}"
        return f"{own}/" if self.job.interactive != "notebook" or self.base_path == own else None


def list_notebooks(database: Database, user: str) -> list[Notebook]:
    """Those that have not ended, newest first."""
    # Only a sieve, which spares parsing the file of each waiting trial.
    is_interactive = JobFileRow.job.contains('"interactive":"')
    query = (
        select(JobRow, JobFileRow)
        .join(JobFileRow)
        .where(JobRow.username == user, JobRow.completed_at.is_(None), is_interactive)
        .order_by(JobRow.id.desc())
    )
    with database.transaction() as session:
        found = [_notebook(row, file) for row, file in session.execute(query)]
    return [notebook for notebook in found if notebook.job.interactive in PORTS]


def find_notebook(database: Database, user: str, name: str) -> Notebook:
    with database.transaction() as session:
        row = find_job(session, user, name)
        notebook = _notebook(row, find_file(session, row))
    if notebook.job.interactive not in PORTS:
        raise NoJobError(f"Job {user}~{name} is neither a notebook nor a TensorBoard.")
    return notebook


def _notebook(row: JobRow, file: JobFileRow) -> Notebook:
    secrets = JobSecrets.model_validate_json(file.secrets or "{}")
    return Notebook(summarise(row), read_job(file), interactive.token_among(secrets))
