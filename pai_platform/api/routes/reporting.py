"""Where a trial's script sends its metrics and checkpoints, with its attempt's own token.

Bodies are read by hand: only once the token has passed, and with NaN allowed.
"""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any
from uuid import UUID

from fastapi import Depends, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import Field, ValidationError

from pai_formats.checkpoints import MAX_FILES, SavedFile, check_files, check_metadata
from pai_formats.metrics import MAX_BATCH_POINTS, MAX_STEP, Report, checked_name
from pai_formats.problems import PaiError
from pai_platform import tracking
from pai_platform.api.dependencies import ArtifactsDep, DatabaseDep
from pai_platform.api.result_views import CheckpointDetail, part_response
from pai_platform.api.task_routes import LiveAttempt
from pai_platform.api.wire import Done, Sha256, Wire, new_router
from pai_platform.errors import InvalidParametersError, PayloadTooLargeError

router = new_router("task")

Step = Annotated[int, Field(ge=0, le=MAX_STEP)]


def _reporting(
    attempt: LiveAttempt, database: DatabaseDep, artifacts: ArtifactsDep
) -> tracking.Reporting:
    return tracking.Reporting.of(database, artifacts, attempt)


Reporting = Annotated[tracking.Reporting, Depends(_reporting)]


async def _body(request: Request, _once_it_is_known: Reporting) -> bytes:
    return await request.body()


Body = Annotated[bytes, Depends(_body)]


class Welcome(Wire):
    stop: str | None
    step: int
    checkpoint: CheckpointDetail | None


class Reports(Wire):
    reports: list[tuple[str, Step, dict[str, float]]] = Field(max_length=MAX_BATCH_POINTS)
    progress: float | None = Field(default=None, ge=0, le=1)


class Verdict(Wire):
    stop: str | None
    warning: str


class NewCheckpoint(Wire):
    step: Step
    files: list[SavedFile] = Field(max_length=MAX_FILES)
    metadata: dict[str, Any] = Field(default_factory=dict)


@router.post("/trial")
def start_trial(reporting: Reporting) -> Welcome:
    """From now on the script is asked to stop, rather than signalled."""
    start = reporting.start()
    detail = start.checkpoint and CheckpointDetail.with_files(start.checkpoint, start.files)
    return Welcome(stop=reporting.stop_reason(), step=start.step, checkpoint=detail)


@router.post("/reports")
def take_reports(reporting: Reporting, body: Body) -> Verdict:
    with _checking():
        sent = Reports.model_validate_json(body)
        reports = [Report(*report) for report in sent.reports]
        if sum(len(report.values) for report in reports) > MAX_BATCH_POINTS:
            raise PayloadTooLargeError(f"Send at most {MAX_BATCH_POINTS:,} points at a time.")
        for name in {name for report in reports for name in (report.group, *report.values)}:
            checked_name(name)
    warning = reporting.report(reports, sent.progress)
    return Verdict(stop=reporting.stop_reason(), warning=warning)


@router.post("/invalid-hyperparameters")
def reject_hyperparameters(reporting: Reporting) -> Done:
    reporting.reject_hyperparameters()
    return Done(message="The search will leave this trial out.")


@router.put("/checkpoints/{uuid}/parts/{sha256}")
def store_part(uuid: UUID, sha256: Sha256, reporting: Reporting, body: Body) -> Done:
    if not body or hashlib.sha256(body).hexdigest() != sha256:
        raise InvalidParametersError(f"The part is empty, or its SHA-256 is not {sha256}.")
    reporting.store_part(uuid, sha256, body)
    return Done(message="The part is stored.")


@router.put("/checkpoints/{uuid}")
def commit_checkpoint(uuid: UUID, reporting: Reporting, body: Body) -> Done:
    with _checking():
        sent = NewCheckpoint.model_validate_json(body)
        check_files([(file.path, file.size) for file in sent.files])
        check_metadata(sent.metadata)
    reporting.commit(uuid, sent.step, sent.files, sent.metadata)
    return Done(message=f"Checkpoint {uuid} is saved.")


@router.get("/checkpoints/{uuid}/parts/{sha256}")
def restore_part(uuid: UUID, sha256: Sha256, reporting: Reporting) -> Response:
    return part_response(reporting.read_part(uuid, sha256))


@contextmanager
def _checking() -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        faults = error.errors(include_input=False)[:10]
        raise RequestValidationError([f | {"loc": ("body", *f["loc"])} for f in faults]) from None
    except PaiError as error:
        raise InvalidParametersError(f"{error} {error.problems[0].fix}") from None
