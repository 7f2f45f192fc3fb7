"""The jobs that wait, in the order in which they would start."""

from fastapi import APIRouter, Response

from pai_platform.portal.lists import PageNumber, given, past_the_end, window
from pai_platform.portal.rendering import Page
from pai_platform.portal.visit import Reader

router = APIRouter()


@router.get("/queue")
async def show_queue(visit: Reader, pool: str = "", vc: str = "", page: PageNumber = 1) -> Response:
    query = given(pool=pool, vc=vc)
    queue = await visit.backend.call("GET", "/queue", params=query | window(page))
    shown = Page(page, queue["totalCount"])
    return past_the_end(shown, "/queue", query) or visit.page(
        "resources/queue.html",
        jobs=queue["data"],
        lengths=queue["lengths"],
        page=shown,
        query=query,
    )
