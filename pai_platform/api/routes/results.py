"""Reading trials' metrics and checkpoints."""

from typing import Annotated
from uuid import UUID

from fastapi import Depends, Query, Response
from pydantic import Field

from pai_formats.metrics import MAX_STEP
from pai_platform import experiments, tracking
from pai_platform.api.access import AnyToken
from pai_platform.api.dependencies import ArtifactsDep, DatabaseDep
from pai_platform.api.experiment_access import ReadableExperiment, ReadableTrial
from pai_platform.api.result_views import (
    CheckpointDetail,
    CheckpointView,
    SeriesView,
    part_response,
)
from pai_platform.api.wire import Sha256, Wire, new_router
from pai_platform.errors import ForbiddenUserError
from pai_platform.store import Database

router = new_router("results")

MAX_ANSWER_POINTS = 50_000


class Paging(Wire):
    limit: int = Field(1000, ge=1, le=1000)
    offset: int = Field(0, ge=0, lt=2**31)


Page = Annotated[Paging, Query()]


def _own_checkpoint(uuid: UUID, caller: AnyToken, database: DatabaseDep) -> tracking.Checkpoint:
    """Anonymous reads show how training went, but give no model away."""
    with database.transaction() as session:
        checkpoint = tracking.find_checkpoint(session, uuid)
    owner = experiments.trial_summary(database, checkpoint.trial_id).username
    if not (caller.user.is_admin or caller.user.name == owner):
        raise ForbiddenUserError("Only its owner and admins can download a checkpoint.")
    return checkpoint


OwnCheckpoint = Annotated[tracking.Checkpoint, Depends(_own_checkpoint)]


@router.get("/trials/{trial_id}/metrics")
def read_metrics(
    trial: ReadableTrial,
    database: DatabaseDep,
    group: str | None = None,
    name: str | None = None,
    after_step: Annotated[int, Query(alias="afterStep", ge=-1, le=MAX_STEP)] = -1,
    points: Annotated[int | None, Query(ge=4, description="Thins each series to this.")] = None,
) -> list[SeriesView]:
    """The series share 50,000 points. To read on, name one and give its last step."""
    with database.transaction() as session:
        found = tracking.read_series(
            session,
            trial.id,
            group=group,
            name=name,
            after_step=after_step,
            room=MAX_ANSWER_POINTS,
            thinned_to=points,
        )
    return list(map(SeriesView.of, found))


@router.get("/experiments/{experiment_id}/checkpoints")
def list_checkpoints(
    experiment: ReadableExperiment, page: Page, database: DatabaseDep
) -> list[CheckpointView]:
    """Best first."""
    return _ranked(database, page, experiment.id)


@router.get("/trials/{trial_id}/checkpoints")
def list_checkpoints_of_trial(
    trial: ReadableTrial, page: Page, database: DatabaseDep
) -> list[CheckpointView]:
    """Best first."""
    return _ranked(database, page, trial.experiment_id, trial.id)


@router.get("/checkpoints/{uuid}")
def read_checkpoint(checkpoint: OwnCheckpoint, database: DatabaseDep) -> CheckpointDetail:
    with database.transaction() as session:
        files = tracking.checkpoint_files(session, checkpoint.uuid)
    return CheckpointDetail.with_files(checkpoint, files)


@router.get("/checkpoints/{uuid}/parts/{sha256}", response_class=Response)
def read_part(checkpoint: OwnCheckpoint, sha256: Sha256, artifacts: ArtifactsDep) -> Response:
    """A file is its parts, one after the other."""
    return part_response(tracking.read_part(artifacts, checkpoint.uuid, sha256))


def _ranked(
    database: Database, page: Paging, experiment_id: int, trial_id: int | None = None
) -> list[CheckpointView]:
    with database.transaction() as session:
        found = tracking.ranked_checkpoints(
            session, experiment_id, trial_id, limit=page.limit, offset=page.offset
        )
    return list(map(CheckpointView.of, found))
