"""Metrics and checkpoints as the wire has them."""

from collections.abc import Sequence
from typing import Annotated, Any, Self
from uuid import UUID

from fastapi import Response
from pydantic import Field

from pai_formats.checkpoints import SavedFile
from pai_formats.metrics import to_json
from pai_platform.api.wire import Wire, milliseconds
from pai_platform.tracking import Checkpoint, Series

Number = Annotated[float | str, Field(description="Or `NaN`, `Infinity` or `-Infinity`, as text.")]


class SeriesView(Wire):
    group: str
    name: str
    total: int
    steps: list[int]
    values: list[Number]
    times: list[int]

    @classmethod
    def of(cls, series: Series) -> Self:
        return cls(
            group=series.group,
            name=series.name,
            total=series.total,
            steps=[step for step, _, _ in series.points],
            values=[to_json(value) for _, value, _ in series.points],
            times=[milliseconds(time) for _, _, time in series.points],
        )


class CheckpointView(Wire):
    uuid: UUID
    trial_id: int
    step: int
    size: int
    metric: Number | None
    saved_time: int
    metadata: dict[str, Any]

    @classmethod
    def of(cls, checkpoint: Checkpoint, **more: object) -> Self:
        metric = None if checkpoint.metric is None else to_json(checkpoint.metric)
        own = {"metric": metric, "saved_time": milliseconds(checkpoint.saved_at)}
        return cls.model_validate(vars(checkpoint) | own | more)


class FileView(Wire):
    path: str
    size: int
    parts: list[str] = Field(description="The SHA-256 of each, in order.")


class CheckpointDetail(CheckpointView):
    files: list[FileView]

    @classmethod
    def with_files(cls, checkpoint: Checkpoint, files: Sequence[SavedFile]) -> Self:
        return cls.of(checkpoint, files=[file._asdict() for file in files])


def part_response(content: bytes) -> Response:
    return Response(content, media_type="application/octet-stream")
