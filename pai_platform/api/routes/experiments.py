"""Experiments and their trials."""

from typing import Annotated, Literal

from fastapi import Query
from fastapi.responses import StreamingResponse
from pydantic import Field

from pai_platform import experiments
from pai_platform.api import auditing, heavy_work
from pai_platform.api.access import AnyToken, Reader
from pai_platform.api.dependencies import ArtifactsDep, DatabaseDep, LimiterDep, SettingsDep
from pai_platform.api.experiment_access import (
    ChangeableExperiment,
    ReadableExperiment,
    ReadableTrial,
    SeenExperiment,
)
from pai_platform.api.experiment_views import Experiment, ExperimentPage, Trial, TrialPage
from pai_platform.api.routes.code import ARCHIVE
from pai_platform.api.routes.jobs_v2 import ANY_YAML, YamlResponse
from pai_platform.api.submitting import LARGE_FILE_BYTES
from pai_platform.api.wire import Done, Remark, ShortText, Wire, new_router
from pai_platform.errors import NoCodeError
from pai_platform.experiments import ExperimentState, TrialOrder, TrialState
from pai_platform.jobs.code import read_code

router = new_router("experiments")


class NewExperiment(Wire):
    config: str = Field(description="The text of an experiment file.")
    code: str | None = Field(None, pattern="^[0-9a-f]{64}$", description="An upload's SHA-256.")
    paused: bool = False
    validate_only: bool = Field(False, description="Check it against the cluster, and no more.")


class Created(Wire):
    experiment: Experiment | None
    warnings: list[Remark]


class NewState(Wire):
    value: Literal["active", "paused", "canceled"]


class Paging(Wire):
    limit: int = Field(100, ge=1, le=1000)
    offset: int = Field(0, ge=0, lt=2**31)


class ExperimentSelection(Paging):
    username: ShortText = ""
    state: list[ExperimentState] = Field(default_factory=list)
    keyword: ShortText = ""


class TrialSelection(Paging):
    state: list[TrialState] = Field(default_factory=list)
    order: TrialOrder = "id"


@router.post("/experiments")
async def create_experiment(
    body: NewExperiment,
    caller: AnyToken,
    database: DatabaseDep,
    artifacts: ArtifactsDep,
    settings: SettingsDep,
    limiter: LimiterDep,
) -> Created:
    def accept() -> Created:
        parsed = experiments.parse(body.config)
        warnings = [Remark.of(warning) for warning in parsed.warnings]
        if body.validate_only:
            experiments.check_experiment(database, settings, user, parsed)
            return Created(experiment=None, warnings=warnings)
        created = experiments.create_experiment(
            database, artifacts, settings, user, parsed, code_sha256=body.code, paused=body.paused
        )
        auditing.note(target=str(created.id))
        return Created(experiment=Experiment.model_validate(created), warnings=warnings)

    user = caller.user
    if body.validate_only:
        auditing.leave_out()
    limiter.count_submission(user.name)
    return await heavy_work.run(accept, is_heavy=len(body.config) > LARGE_FILE_BYTES)


@router.get("/experiments")
def list_experiments(
    wanted: Annotated[ExperimentSelection, Query()],
    viewer: Reader,
    database: DatabaseDep,
    limiter: LimiterDep,
) -> ExperimentPage:
    """Users see their own experiments, and admins everyone's. The newest come first."""
    limiter.count_job_list(viewer.client)
    owner = wanted.username or (None if viewer.sees_all else viewer.username)
    if owner:
        viewer.require_sight_of(owner)
    query = experiments.ExperimentQuery(
        usernames=(owner,) if owner else (),
        states=tuple(wanted.state),
        keyword=wanted.keyword,
        limit=wanted.limit,
        offset=wanted.offset,
    )
    found = map(Experiment.model_validate, experiments.list_experiments(database, query))
    return ExperimentPage(total_count=experiments.count_experiments(database, query), data=[*found])


@router.get("/experiments/{experiment_id}")
def read_experiment(experiment: ReadableExperiment) -> Experiment:
    return Experiment.model_validate(experiment)


@router.delete("/experiments/{experiment_id}", status_code=202)
def delete_experiment(
    experiment: ChangeableExperiment, database: DatabaseDep, artifacts: ArtifactsDep
) -> Done:
    """Erases an experiment that has ended, with its logs, metrics and checkpoints."""
    experiments.delete_experiment(database, artifacts, experiment.id)
    return Done(message=f"Experiment {experiment.id} is deleted.")


@router.put("/experiments/{experiment_id}/state", status_code=202)
def set_state(
    experiment: ChangeableExperiment, body: NewState, caller: AnyToken, database: DatabaseDep
) -> Done:
    if body.value == "active":
        experiments.activate_experiment(database, experiment.id)
    elif body.value == "paused":
        experiments.pause_experiment(database, experiment.id, by=caller.user.name)
    else:
        experiments.cancel_experiment(database, experiment.id, by=caller.user.name)
    return Done(message=f"Experiment {experiment.id} is to be {body.value}.")


@router.get(
    "/experiments/{experiment_id}/config",
    response_class=YamlResponse,
    responses={200: {"content": ANY_YAML}},
)
def read_experiment_config(experiment: SeenExperiment, database: DatabaseDep) -> str:
    """The experiment's file, with its secrets hidden."""
    return experiments.experiment_config(database, experiment.id)


@router.get(
    "/experiments/{experiment_id}/code",
    response_class=StreamingResponse,
    responses={200: {"content": ARCHIVE}},
)
def read_experiment_code(
    experiment: ChangeableExperiment, artifacts: ArtifactsDep
) -> StreamingResponse:
    """A .tar.gz. Code may hold secrets, so it is only for the owner and admins."""
    if not experiment.code_sha256:
        raise NoCodeError(f"Experiment {experiment.id} was created without code.")
    blocks = read_code(artifacts, experiment.username, experiment.code_sha256)
    return StreamingResponse(blocks, media_type="application/octet-stream")


@router.get("/experiments/{experiment_id}/trials")
def list_trials(
    experiment: SeenExperiment,
    wanted: Annotated[TrialSelection, Query()],
    database: DatabaseDep,
) -> TrialPage:
    query = experiments.TrialQuery(
        experiment.id, tuple(wanted.state), wanted.order, wanted.limit, wanted.offset
    )
    found = map(Trial.model_validate, experiments.list_trials(database, query))
    return TrialPage(total_count=experiments.count_trials(database, query), data=[*found])


@router.get("/trials/{trial_id}")
def read_trial(trial: ReadableTrial) -> Trial:
    return Trial.model_validate(trial)
