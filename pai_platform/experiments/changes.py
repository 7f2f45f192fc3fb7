"""What an owner may do to an experiment. The engine then brings its trials into line."""

from pai_platform.errors import ConflictExperimentError
from pai_platform.experiments.rows import lock_experiment
from pai_platform.experiments.states import ExperimentState
from pai_platform.store import Database


def pause_experiment(database: Database, experiment_id: int, *, by: str) -> None:
    _change(database, experiment_id, ExperimentState.PAUSED, f"{by} paused it.")


def activate_experiment(database: Database, experiment_id: int) -> None:
    _change(database, experiment_id, ExperimentState.ACTIVE, "")


def cancel_experiment(database: Database, experiment_id: int, *, by: str) -> None:
    """One that has ended, or is ending, is left as it is."""
    _change(database, experiment_id, ExperimentState.STOPPING, f"{by} canceled it.")


def _change(database: Database, experiment_id: int, state: ExperimentState, reason: str) -> None:
    with database.transaction() as session:
        row = lock_experiment(session, experiment_id)
        if row.state in (ExperimentState.ACTIVE, ExperimentState.PAUSED):
            row.state, row.reason, row.has_news = state, reason, True
        elif state is not ExperimentState.STOPPING:
            raise ConflictExperimentError(
                f"Experiment {row.id} is {row.state}, and cannot go on. Create a new one."
            )
