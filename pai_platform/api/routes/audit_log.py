"""Reading the audit log. No route changes it."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Annotated, Literal

from fastapi import Query, Response
from fastapi.responses import StreamingResponse
from pydantic import Field

from pai_formats.tables import csv_text
from pai_platform import audit
from pai_platform.api.access import AnyToken, require_admin
from pai_platform.api.dependencies import DatabaseDep
from pai_platform.api.wire import ShortText, UtcTime, Wire, milliseconds, new_router
from pai_platform.store import Database

router = new_router("audit")

LARGEST_PAGE = 1000
COLUMNS = ("username", "address", "action", "target", "detail", "outcome", "error", "count")


class AuditSelection(Wire):
    username: ShortText = ""
    action: ShortText = ""
    outcome: audit.Outcome | None = None
    keyword: ShortText = Field("", description="Part of the target, the detail or the address.")
    since: UtcTime | None = None
    until: UtcTime | None = None
    before: int | None = Field(None, ge=0, le=2**62, description="The last page's `next`.")
    limit: int = Field(100, ge=1, le=LARGEST_PAGE)
    format: Literal["json", "csv"] = Field("json", description="CSV has all pages.")


class AuditEntry(Wire):
    id: int
    time: int | None
    username: str
    is_anonymous: bool
    """Nothing proved the name, as in a failed login."""
    address: str
    action: str
    target: str
    detail: str
    outcome: audit.Outcome
    error: str
    count: int
    """Above 1 where a flood was only counted."""


class AuditPage(Wire):
    data: list[AuditEntry]
    next: int | None


@router.get("", response_model=AuditPage, responses={200: {"content": {"text/csv": {}}}})
def list_entries(
    wanted: Annotated[AuditSelection, Query()], caller: AnyToken, database: DatabaseDep
) -> AuditPage | Response:
    """Who changed what, and who logged in. The newest come first."""
    require_admin(caller)
    query = audit.Query(**wanted.model_dump(exclude={"format"}))
    if wanted.format == "csv":
        return StreamingResponse(_as_csv(database, query), media_type="text/csv")
    found = audit.find(database, replace(query, limit=query.limit + 1))
    page = [AuditEntry(time=milliseconds(each.at), **vars(each)) for each in found[: query.limit]]
    return AuditPage(data=page, next=page[-1].id if len(found) > len(page) else None)


@router.get("/actions")
def list_actions(caller: AnyToken, database: DatabaseDep) -> list[str]:
    """Those that the log has."""
    require_admin(caller)
    return audit.actions(database)


def _as_csv(database: Database, query: audit.Query) -> Iterator[str]:
    yield csv_text([("time", *COLUMNS)])
    while found := audit.find(database, replace(query, limit=LARGEST_PAGE)):
        yield csv_text(
            (each.at.isoformat(timespec="seconds"), *(getattr(each, name) for name in COLUMNS))
            for each in found
        )
        query = replace(query, before=found[-1].id)
