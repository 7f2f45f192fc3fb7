"""Pools, their agents, and who holds each card."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Literal

from fastapi import APIRouter, Response

from pai_platform.portal.backend import Json
from pai_platform.portal.failures import PageError
from pai_platform.portal.i18n import _
from pai_platform.portal.lists import PageNumber, given, past_the_end, window
from pai_platform.portal.rendering import Page
from pai_platform.portal.visit import Reader, Visit

router = APIRouter()


LOAD_PATIENCE_SECONDS = 0.5


@dataclass(frozen=True)
class Loads:
    machines: dict[str, Json] = field(default_factory=dict)
    cards: dict[str, Json] = field(default_factory=dict)
    """By UUID."""
    failure: PageError | None = None


@router.get("/cluster")
async def show_cluster(
    visit: Reader,
    pool: str = "",
    search: str = "",
    show: Literal["", "free", "busy", "trouble"] = "",
    page: PageNumber = 1,
) -> Response:
    query = given(pool=pool, search=search, show=show)
    wanted = given(pool=pool, keyword=search.strip(), condition=show) | window(page)
    found = await visit.backend.call("GET", "/cluster/overview", params=wanted)
    shown = Page(page, found["totalCount"])
    return past_the_end(shown, "/cluster", query) or visit.page(
        "resources/cluster.html",
        pools=found["pools"],
        agents=found["data"],
        loads=await _loads(visit, found["data"]),
        page=shown,
        query=query,
    )


@router.get("/cluster/agents/{name}")
async def show_agent(visit: Reader, name: str) -> Response:
    found = (await visit.backend.call("GET", "/cluster/overview", params={"id": name}))["data"]
    if not found:
        raise PageError(HTTPStatus.NOT_FOUND, _("There is no agent %(name)s.", name=name))
    return visit.page("resources/agent.html", agent=found[0], loads=await _loads(visit, found))


async def _loads(visit: Visit, agents: Sequence[Json]) -> Loads:
    if not agents or not visit.username:
        return Loads()
    # A visitor is not kept waiting for Prometheus. The page's own refreshes can wait.
    is_awaited = "text/html" in visit.request.headers.get("accept", "")
    wanted = {"machine": sorted({agent["machine"] for agent in agents})}
    try:
        async with asyncio.timeout(LOAD_PATIENCE_SECONDS if is_awaited else None):
            machines = await visit.backend.call("GET", "/load", params=wanted)
    except TimeoutError:
        late = _("The load is slow to come. It appears here once it has.")
        return Loads(failure=PageError(HTTPStatus.GATEWAY_TIMEOUT, late))
    except PageError as failure:
        return Loads(failure=failure)
    return Loads(
        machines={machine["name"]: machine for machine in machines},
        cards={card["uuid"]: card for machine in machines for card in machine["gpus"]},
    )
