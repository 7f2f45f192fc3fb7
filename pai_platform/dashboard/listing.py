"""Search, namespaces and paging, which all the lists share."""

from collections.abc import Callable, Iterable
from typing import Annotated, Any, TypeVar

from fastapi import Query
from pydantic import BaseModel, Field

from pai_platform.portal.rendering import Page

Row = TypeVar("Row")

PAGE_SIZE = 50


class Wish(BaseModel):
    namespace: str = Field("", max_length=253)
    search: str = Field("", max_length=500)
    page: int = Field(1, ge=1)

    def takes(self, namespace: str) -> bool:
        return self.namespace in ("", namespace)

    def matching(self, rows: Iterable[Row], text_of: Callable[[Row], str]) -> list[Row]:
        """Every word of the search must be somewhere in a row's text, in any case."""
        if not (words := self.search.lower().split()):
            return list(rows)
        texts = ((row, text_of(row).lower()) for row in rows)
        return [row for row, text in texts if all(word in text for word in words)]

    def page_of(self, rows: list[Row], text_of: Callable[[Row], str]) -> dict[str, Any]:
        """The values of a list's template. A page past the end is the last one."""
        rows = self.matching(rows, text_of)
        page = Page(min(self.page, Page(1, len(rows), PAGE_SIZE).last), len(rows), PAGE_SIZE)
        query = self.model_dump(exclude={"page"})
        return {"rows": rows[page.start : page.end], "page": page, "query": query}


Wished = Annotated[Wish, Query()]
