"""What pages that list things share."""

from collections.abc import Iterable, Mapping
from typing import Annotated

from fastapi import Query, Response

from pai_formats.tables import csv_text
from pai_platform.portal.rendering import PAGE_SIZE, Page, link
from pai_platform.portal.streams import attachment
from pai_platform.portal.visit import redirect

PageNumber = Annotated[int, Query(ge=1, le=10**6)]
BYTE_ORDER_MARK = "\ufeff"
"""Without it, Excel takes a file for one in its own code page."""


def given(**parameters: object) -> dict[str, object]:
    return {name: value for name, value in parameters.items() if value not in (None, "")}


def window(page: int) -> dict[str, object]:
    return {"offset": (page - 1) * PAGE_SIZE, "limit": PAGE_SIZE}


def past_the_end(page: Page, path: str, query: Mapping[str, object]) -> Response | None:
    """A list may shrink while someone is on its last page."""
    return redirect(link(path, **query, page=page.last)) if page.number > page.last else None


def csv_file(name: str, rows: Iterable[Iterable[object]]) -> Response:
    text = BYTE_ORDER_MARK + csv_text(rows)
    return Response(text, media_type="text/csv", headers=attachment(name))
