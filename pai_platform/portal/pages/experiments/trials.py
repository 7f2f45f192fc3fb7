"""One trial, and several side by side."""

import asyncio
from collections.abc import Iterator, Sequence
from http import HTTPStatus
from typing import Any

from fastapi import APIRouter, Response

from pai_platform.portal.failures import PageError
from pai_platform.portal.i18n import _
from pai_platform.portal.pages.experiments.addresses import MAX_COMPARED, Id, PageNumber, TrialIds
from pai_platform.portal.rendering import Page
from pai_platform.portal.visit import Reader, Visit

router = APIRouter()

CHARTS_PER_PAGE = 8


@router.get("/trials/{number}")
async def show_trial(
    visit: Reader, number: Id, search: str = "", page_number: PageNumber = 1
) -> Response:
    trial = await visit.backend.call("GET", f"/trials/{number}")
    experiment, metrics, checkpoints = await asyncio.gather(
        visit.backend.call("GET", f"/experiments/{trial['experimentId']}"),
        _metrics_of(visit, trial["experimentId"], [number]),
        visit.backend.call("GET", f"/trials/{number}/checkpoints"),
    )
    # A name's groups share a chart, so that training and validation are seen together.
    charts = [{"name": name} for name in dict.fromkeys(metric["name"] for metric in metrics)]
    return visit.page(
        "experiments/trial.html",
        experiment=experiment,
        trial=trial,
        values=dict(_flattened(trial["hyperparameters"])),
        checkpoints=checkpoints,
        **_page_of(charts, experiment["metric"], search, page_number),
    )


@router.get("/experiments/{number}/compare")
async def compare_trials(
    visit: Reader, number: Id, ids: TrialIds, search: str = "", page_number: PageNumber = 1
) -> Response:
    ids = list(dict.fromkeys(ids))
    if len(ids) > MAX_COMPARED:
        message = _("At most %(limit)s trials can be compared.", limit=MAX_COMPARED)
        raise PageError(HTTPStatus.BAD_REQUEST, message)
    experiment, metrics, *trials = await asyncio.gather(
        visit.backend.call("GET", f"/experiments/{number}"),
        _metrics_of(visit, number, ids),
        *(visit.backend.call("GET", f"/trials/{trial}") for trial in ids),
    )
    values = [dict(_flattened(trial["hyperparameters"])) for trial in trials]
    rows = {name: [own.get(name) for own in values] for some in values for name in some}
    return visit.page(
        "experiments/compare.html",
        experiment=experiment,
        trials=trials,
        differences={name: row for name, row in rows.items() if row.count(row[0]) < len(row)},
        max_compared=MAX_COMPARED,
        **_page_of(metrics, experiment["metric"], search, page_number),
    )


async def _metrics_of(visit: Visit, experiment: int, trials: Sequence[int]) -> Any:
    path = f"/experiments/{experiment}/metrics"
    return await visit.backend.call("GET", path, params={"trial": trials})


def _page_of(charts: list[dict[str, str]], first: str, search: str, number: int) -> dict[str, Any]:
    """A trial may have a thousand metrics. The searcher's comes `first`."""
    found = [chart for chart in charts if search.strip().casefold() in chart["name"].casefold()]
    found.sort(key=lambda chart: chart["name"] != first)
    page = Page(number, len(found), CHARTS_PER_PAGE)
    page = Page(min(number, page.last), page.total, page.size)
    return {"charts": found[page.start : page.end], "page": page, "search": search}


def _flattened(values: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in values.items():
        if isinstance(value, dict) and value:
            yield from _flattened(value, f"{prefix}{name}.")
        else:
            yield prefix + name, value
