"""What trials have recorded: their metrics and their checkpoints."""

from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from uuid import UUID

from pai_client.paging import read_pages
from pai_client.patience import Patience
from pai_client.records import Json
from pai_client.transport import Transport
from pai_formats.problems import PaiError, Problem


@dataclass(frozen=True)
class Series:
    group: str
    name: str
    total: int
    """How many points it has. Thinned, it lists fewer."""
    steps: list[int]
    values: list[float]


@dataclass(frozen=True)
class Checkpoint:
    uuid: str
    trial_id: int
    step: int
    size: int
    metric: float | None
    """The searcher's, from the validation of the same step."""
    saved_at: datetime
    metadata: dict[str, Any]


class Results:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport

    def metrics(
        self,
        trial: int,
        *,
        group: str | None = None,
        name: str | None = None,
        points: int | None = None,
    ) -> list[Series]:
        """Every point, or at most `points` of each series: its ends, its peaks and its dips."""
        found = self._page(trial, group=group, name=name, points=points)
        for series in found if points is None else ():
            while len(series.steps) < series.total:
                last = series.steps[-1] if series.steps else None
                [more] = self._page(trial, group=series.group, name=series.name, afterStep=last)
                if not more.steps:
                    break
                series.steps.extend(more.steps)
                series.values.extend(more.values)
        return found

    def checkpoints(
        self, *, experiment: int | None = None, trial: int | None = None, limit: int | None = None
    ) -> list[Checkpoint]:
        """Of one experiment or one trial, best first."""
        if (experiment is None) == (trial is None):
            raise PaiError(Problem("Whose checkpoints?", "Give an experiment or a trial."))
        owner = f"experiments/{experiment:d}" if trial is None else f"trials/{trial:d}"
        path = f"/{owner}/checkpoints"
        found = read_pages(lambda page: self._transport.json("GET", path, params=page), limit)
        return list(map(_checkpoint, found))

    def download(self, checkpoint: str, folder: Path) -> None:
        """Into a new or empty folder, verified, and whole or not at all. Rides out outages."""
        from pai_client.tracking.checkpoint_files import assemble

        path = f"/checkpoints/{_uuid(checkpoint)}"
        description = self._transport.json("GET", path)
        assemble(description, lambda digest: self._part(f"{path}/parts/{digest}"), Path(folder))

    def _page(self, trial: int, **query: object) -> list[Series]:
        params = {key: value for key, value in query.items() if value is not None}
        found = self._transport.json("GET", f"/trials/{trial:d}/metrics", params=params)
        return [
            Series(s["group"], s["name"], s["total"], s["steps"], list(map(float, s["values"])))
            for s in found
        ]

    def _part(self, path: str) -> bytes:
        patience = Patience()
        while True:
            with patience.through_outage(), self._transport.open("GET", path) as response:
                return response.read()
            patience.pause()


def _checkpoint(found: Json) -> Checkpoint:
    return Checkpoint(
        uuid=found["uuid"],
        trial_id=found["trialId"],
        step=found["step"],
        size=found["size"],
        metric=None if found["metric"] is None else float(found["metric"]),
        saved_at=datetime.fromtimestamp(found["savedTime"] / 1000, UTC),
        metadata=found["metadata"],
    )


def _uuid(text: str) -> UUID:
    try:
        return UUID(text.strip())
    except ValueError:
        fix = "`pai trial checkpoints TRIAL` lists them."
        raise PaiError(Problem(f"{text!r:.50} is not a checkpoint's UUID.", fix)) from None
