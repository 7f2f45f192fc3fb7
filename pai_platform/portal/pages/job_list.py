"""The list of jobs."""

from typing import Annotated, get_args

from fastapi import APIRouter, Query, Response

from pai_client.records import State, summary_from_json
from pai_platform.portal.rendering import PAGE_SIZE, Page, link
from pai_platform.portal.visit import Reader, redirect

router = APIRouter()


@router.get("/")
async def go_home() -> Response:
    return redirect("/jobs")


@router.get("/jobs")
async def list_jobs(
    visit: Reader,
    search: str = "",
    state: str = "",
    user: str = "",
    number: Annotated[int, Query(alias="page", ge=1)] = 1,
) -> Response:
    query = {
        "keyword": search.strip(),
        "state": state,
        "username": user,
        "offset": (number - 1) * PAGE_SIZE,
        "limit": PAGE_SIZE,
        "withTotalCount": True,
    }
    found = await visit.backend.call("GET", "/jobs", params=query)
    filters = {"search": search, "state": state.upper(), "user": user}
    page = Page(number, found["totalCount"])
    if page.number > page.last:
        return redirect(link("/jobs", **filters, page=page.last))
    jobs = [summary_from_json(job) for job in found["data"]]
    return visit.page(
        "job_list.html", jobs=jobs, page=page, filters=filters, states=get_args(State)
    )
