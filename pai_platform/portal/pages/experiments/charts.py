"""What the charts of these pages fetch."""

import asyncio
import math
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from fastapi.responses import JSONResponse

from pai_formats.metrics import MAX_STEP
from pai_platform.portal.formats import figure
from pai_platform.portal.i18n import _
from pai_platform.portal.pages.experiments.addresses import Id, TrialIds
from pai_platform.portal.visit import AnyVisit

router = APIRouter(prefix="/experiments/{number}")

Step = Annotated[float, Query(allow_inf_nan=False)]


@router.get("/curves")
async def read_curves(
    visit: AnyVisit,
    number: Id,
    trials: TrialIds,
    name: str,
    group: str | None = None,
    points: int = 500,
    start: Step = 0,
    end: Step = MAX_STEP,
) -> Response:
    """With a group, a line for each trial. With none, a line for each group."""
    steps = (min(max(step, 0), MAX_STEP) for step in (math.floor(start), math.ceil(end)))
    wanted = {"trial": trials, "name": name, "points": points, "group": group or []}
    wanted |= zip(("start", "end"), steps, strict=True)
    found = await visit.backend.call("GET", f"/experiments/{number}/curves", params=wanted)
    series = []
    for curve in found["curves"]:
        line = {"name": curve["group"], "x": curve["steps"], "y": curve["values"]}
        if curve["lows"]:
            line |= {"low": curve["lows"], "high": curve["highs"]}
        if group:
            trial = curve["trialId"]
            line |= {"name": _("Trial %(id)s", id=trial), "link": f"/trials/{trial}"}
            # So that a trial has one colour in all the charts of a comparison.
            line |= {"slot": trials.index(trial)} if trials else {}
        series.append(line)
    return JSONResponse({"series": series, "settled": found["hasEnded"]})


@router.get("/points")
async def read_points(visit: AnyVisit, number: Id) -> Response:
    """For parallel coordinates. A trial's last value is its best of the searcher's metric."""
    axes, sample = await asyncio.gather(
        visit.backend.call("GET", f"/experiments/{number}/axes"),
        visit.backend.call("GET", f"/experiments/{number}/points"),
    )
    trials = [
        {"id": row["trialId"], "values": [*map(_value, axes, row["point"]), row["bestValue"]]}
        for row in sample["data"]
    ]
    about = {"total": sample["totalCount"], "settled": sample["hasEnded"]}
    return JSONResponse({"axes": list(map(_axis, axes)), "trials": trials, **about})


def _axis(axis: dict[str, Any]) -> dict[str, Any]:
    labels = axis["vals"] and [figure(value) for value in axis["vals"]]
    return {"name": ".".join(axis["path"]), "type": axis["type"], "labels": labels}


def _value(axis: dict[str, Any], coordinate: float) -> float:
    return math.pow(axis["base"], coordinate) if axis["base"] else coordinate
