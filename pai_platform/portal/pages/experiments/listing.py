"""The list of experiments."""

from typing import Literal

from fastapi import APIRouter, Response

from pai_platform.portal.pages.experiments.addresses import PageNumber
from pai_platform.portal.rendering import PAGE_SIZE, Page, link
from pai_platform.portal.visit import Reader, redirect

router = APIRouter()

State = Literal["", "active", "paused", "completed", "errored", "canceled"]


@router.get("/experiments")
async def list_experiments(
    visit: Reader, search: str = "", state: State = "", user: str = "", number: PageNumber = 1
) -> Response:
    filters = {"search": search.strip(), "state": state, "user": user}
    wanted = {"keyword": filters["search"], "username": user, "state": [state] if state else []}
    paging = {"limit": PAGE_SIZE, "offset": (number - 1) * PAGE_SIZE}
    found = await visit.backend.call("GET", "/experiments", params=wanted | paging)
    page = Page(number, found["totalCount"])
    if number > page.last:
        return redirect(link("/experiments", page=page.last, **filters))
    return visit.page("experiments/list.html", experiments=found["data"], page=page, query=filters)
