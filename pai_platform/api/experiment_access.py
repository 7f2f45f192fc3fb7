"""Which experiment or trial a path means, and whether the caller may read or change it."""

from typing import Annotated

from fastapi import Depends, Path

from pai_platform import experiments
from pai_platform.api.access import AnyToken, Reader, Viewer
from pai_platform.api.dependencies import DatabaseDep
from pai_platform.errors import ForbiddenUserError
from pai_platform.experiments import ExperimentSummary, TrialSummary
from pai_platform.experiments.survey import ExperimentHead, experiment_head

Id = Annotated[int, Path(ge=0, lt=2**63)]


def _readable(experiment_id: Id, viewer: Reader, database: DatabaseDep) -> ExperimentSummary:
    experiment = experiments.experiment_summary(database, experiment_id)
    _require_sight(viewer, experiment.username, f"Experiment {experiment_id}")
    return experiment


def _seen(experiment_id: Id, viewer: Reader, database: DatabaseDep) -> ExperimentHead:
    with database.transaction() as session:
        experiment = experiment_head(session, experiment_id)
    _require_sight(viewer, experiment.username, f"Experiment {experiment_id}")
    return experiment


def _changeable(experiment_id: Id, caller: AnyToken, database: DatabaseDep) -> ExperimentSummary:
    experiment = experiments.experiment_summary(database, experiment_id)
    if not (caller.user.is_admin or caller.user.name == experiment.username):
        raise _not_yours(f"Experiment {experiment_id}", "do this")
    return experiment


def _readable_trial(trial_id: Id, viewer: Reader, database: DatabaseDep) -> TrialSummary:
    trial = experiments.trial_summary(database, trial_id)
    _require_sight(viewer, trial.username, f"Trial {trial_id}")
    return trial


ReadableExperiment = Annotated[ExperimentSummary, Depends(_readable)]
SeenExperiment = Annotated[ExperimentHead, Depends(_seen)]
"""The same check, for routes that need no count of its trials."""
ChangeableExperiment = Annotated[ExperimentSummary, Depends(_changeable)]
ReadableTrial = Annotated[TrialSummary, Depends(_readable_trial)]


def _require_sight(viewer: Viewer, owner: str, what: str) -> None:
    if not (viewer.sees_all or viewer.username == owner):
        raise _not_yours(what, "read it")


def _not_yours(what: str, verb: str) -> ForbiddenUserError:
    """Ids are easily guessed, so the refusal does not name the owner."""
    return ForbiddenUserError(f"{what} is another user's. Only its owner and admins can {verb}.")
