"""Getting a trained model in one step, as a browser must."""

from fastapi.responses import StreamingResponse

from pai_platform import tracking
from pai_platform.api.dependencies import ArtifactsDep, DatabaseDep
from pai_platform.api.experiment_access import SeenExperiment
from pai_platform.api.result_views import CheckpointView
from pai_platform.api.routes.code import ARCHIVE
from pai_platform.api.routes.results import OwnCheckpoint
from pai_platform.api.wire import new_router
from pai_platform.tracking.best_checkpoint import best_checkpoint
from pai_platform.tracking.checkpoint_archive import CheckpointArchive

router = new_router("results")


@router.get("/experiments/{experiment_id}/best-checkpoint")
def read_best(experiment: SeenExperiment, database: DatabaseDep) -> CheckpointView | None:
    """Null while it has none."""
    with database.transaction() as session:
        best = best_checkpoint(session, experiment.id)
    return CheckpointView.of(best) if best else None


@router.get(
    "/checkpoints/{uuid}/archive",
    response_class=StreamingResponse,
    responses={200: {"content": ARCHIVE}},
)
def read_archive(
    checkpoint: OwnCheckpoint, database: DatabaseDep, artifacts: ArtifactsDep
) -> StreamingResponse:
    """Its files as one .tar."""
    with database.transaction() as session:
        archive = CheckpointArchive(checkpoint, tracking.checkpoint_files(session, checkpoint.uuid))
    headers = {
        "Content-Length": str(archive.size),
        "Content-Disposition": f'attachment; filename="{archive.folder}.tar"',
    }
    blocks = archive.blocks(artifacts)
    return StreamingResponse(blocks, headers=headers, media_type="application/octet-stream")
