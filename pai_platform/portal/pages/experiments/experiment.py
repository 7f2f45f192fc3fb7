"""An experiment's own pages, and what their buttons do."""

import asyncio
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Response

from pai_platform.portal.i18n import _
from pai_platform.portal.pages.experiments.addresses import MAX_COMPARED, Id, PageNumber
from pai_platform.portal.rendering import PAGE_SIZE, Page, link
from pai_platform.portal.visit import Member, Reader, redirect

router = APIRouter(prefix="/experiments/{number}")


@router.get("")
async def show_overview(
    visit: Reader,
    number: Id,
    metric: str = "",
    group: str = "",
    state: str = "",
    order: str = "best",
    page_number: PageNumber = 1,
) -> Response:
    path = f"/experiments/{number}"
    wanted = {"order": order, "state": [state] if state else []}
    paging = {"limit": PAGE_SIZE, "offset": (page_number - 1) * PAGE_SIZE}
    experiment, trials, axes, metrics, checkpoint = await asyncio.gather(
        visit.backend.call("GET", path),
        visit.backend.call("GET", f"{path}/trials", params=wanted | paging),
        visit.backend.call("GET", f"{path}/axes"),
        visit.backend.call("GET", f"{path}/metrics"),
        visit.backend.call("GET", f"{path}/best-checkpoint"),
    )
    query = {"group": group, "metric": metric, "state": state, "order": order}
    page = Page(page_number, trials["totalCount"])
    if page_number > page.last:
        return redirect(link(path, page=page.last, **query))
    searched = {"group": "validation", "name": experiment["metric"]}
    return visit.page(
        "experiments/overview.html",
        experiment=experiment,
        trials=trials["data"],
        axes=axes,
        metrics=[searched, *(other for other in metrics if other != searched)],
        shown={"group": group or "validation", "name": metric or experiment["metric"]},
        checkpoint=checkpoint,
        page=page,
        query=query,
        max_compared=MAX_COMPARED,
    )


@router.get("/hyperparameters")
async def show_hyperparameters(visit: Reader, number: Id) -> Response:
    experiment, axes = await asyncio.gather(
        visit.backend.call("GET", f"/experiments/{number}"),
        visit.backend.call("GET", f"/experiments/{number}/axes"),
    )
    return visit.page("experiments/hyperparameters.html", experiment=experiment, axes=axes)


@router.get("/file")
async def show_file(visit: Reader, number: Id) -> Response:
    experiment, file = await asyncio.gather(
        visit.backend.call("GET", f"/experiments/{number}"),
        visit.backend.send("GET", f"/experiments/{number}/config"),
    )
    return visit.page("experiments/file.html", experiment=experiment, text=file.text)


@router.post("/state")
async def set_state(
    visit: Member, number: Id, to: Annotated[Literal["active", "paused", "canceled"], Query()]
) -> Response:
    await visit.backend.call("PUT", f"/experiments/{number}/state", json={"value": to})
    return redirect(f"/experiments/{number}")


@router.post("/delete")
async def delete_experiment(visit: Member, number: Id) -> Response:
    # Millions of points take a while to erase.
    await visit.backend.call("DELETE", f"/experiments/{number}", timeout=300)
    return visit.done("/experiments", _("Experiment %(id)s is deleted.", id=number))
