"""Reading a list that the server gives in pages."""

from collections.abc import Callable

from pai_client.records import Json

PAGE_ROWS = 1000


def read_pages(fetch: Callable[[dict[str, int]], list[Json]], limit: int | None) -> list[Json]:
    """`fetch` is given each page's `limit` and `offset`."""
    rows: list[Json] = []
    while wanted := PAGE_ROWS if limit is None else min(limit - len(rows), PAGE_ROWS):
        page = fetch({"limit": wanted, "offset": len(rows)})
        rows += page
        if len(page) < wanted:
            break
    return rows
