"""The audit log."""

import asyncio
from dataclasses import asdict, dataclass
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, Response

from pai_platform.portal.lists import given
from pai_platform.portal.periods import ChosenPeriod
from pai_platform.portal.streams import attachment, relay
from pai_platform.portal.visit import Admin

router = APIRouter()

PAGE_SIZE = 50


@dataclass(frozen=True)
class Filters:
    period: ChosenPeriod
    user: str = ""
    action: str = ""
    outcome: Literal["", "done", "refused", "failed"] = ""
    search: str = ""

    def for_links(self) -> dict[str, object]:
        own = given(user=self.user, action=self.action, outcome=self.outcome, search=self.search)
        return own | given(**asdict(self.period))

    def for_rest(self) -> dict[str, object]:
        typed = given(username=self.user.strip(), keyword=self.search.strip())
        return typed | given(action=self.action, outcome=self.outcome, **self.period.for_rest())


ChosenFilters = Annotated[Filters, Depends()]


@router.get("/audit")
async def show_log(visit: Admin, filters: ChosenFilters, before: int | None = None) -> Response:
    wanted = filters.for_rest() | given(before=before, limit=PAGE_SIZE)
    found, actions = await asyncio.gather(
        visit.backend.call("GET", "/audit", params=wanted),
        visit.backend.call("GET", "/audit/actions"),
    )
    return visit.page(
        "audit.html",
        entries=found["data"],
        older=found["next"],
        before=before,
        actions=actions,
        query=filters.for_links(),
    )


@router.get("/audit.csv")
async def export_log(visit: Admin, filters: ChosenFilters) -> Response:
    wanted = filters.for_rest() | {"format": "csv"}
    answer = await visit.backend.send("GET", "/audit", params=wanted, stream=True)
    return relay(answer, "text/csv", attachment("audit.csv"))
