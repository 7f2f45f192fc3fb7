"""What an owner may do to an experiment. The engine then brings its trials into line."""

from sqlalchemy import delete, func, select

from pai_platform.errors import ConflictExperimentError
from pai_platform.experiments.rows import lock_experiment
from pai_platform.experiments.states import ExperimentState
from pai_platform.jobs.tasks import log_folder
from pai_platform.store import Database
from pai_platform.store.artifacts import ArtifactStore
from pai_platform.store.experiment_tables import ExperimentRow, TrialRow
from pai_platform.store.job_tables import JobRow


def pause_experiment(database: Database, experiment_id: int, *, by: str) -> None:
    _change(database, experiment_id, ExperimentState.PAUSED, f"{by} paused it.")


def activate_experiment(database: Database, experiment_id: int) -> None:
    _change(database, experiment_id, ExperimentState.ACTIVE, "")


def cancel_experiment(database: Database, experiment_id: int, *, by: str) -> None:
    """One that has ended, or is ending, is left as it is."""
    _change(database, experiment_id, ExperimentState.STOPPING, f"{by} canceled it.")


def delete_experiment(database: Database, artifacts: ArtifactStore, experiment_id: int) -> None:
    """Erases one that has ended, with its trials, their jobs and all that they have recorded."""
    with database.transaction() as session:
        row = lock_experiment(session, experiment_id)
        if not row.ended_at:
            raise ConflictExperimentError(
                f"Experiment {row.id} is {row.state}. Cancel it, and delete it once it has ended."
            )
        names = select(func.unnest(TrialRow.job_names)).where(TrialRow.experiment_id == row.id)
        its_jobs = delete(JobRow).where(
            JobRow.username == row.username, JobRow.origin == "determined", JobRow.name.in_(names)
        )
        keys = session.scalars(its_jobs.returning(JobRow.key)).all()
        session.execute(delete(ExperimentRow).where(ExperimentRow.id == row.id))
    for key in keys:
        artifacts.delete(log_folder(key))


def _change(database: Database, experiment_id: int, state: ExperimentState, reason: str) -> None:
    with database.transaction() as session:
        row = lock_experiment(session, experiment_id)
        if row.state in (ExperimentState.ACTIVE, ExperimentState.PAUSED):
            row.state, row.reason, row.has_news = state, reason, True
        elif state is not ExperimentState.STOPPING:
            raise ConflictExperimentError(
                f"Experiment {row.id} is {row.state}, and cannot go on. Create a new one."
            )
