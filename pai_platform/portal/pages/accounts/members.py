"""A page of those who are in a group or a virtual cluster."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

from pai_platform.portal.backend import Json
from pai_platform.portal.rendering import Page
from pai_platform.portal.visit import Visit


@dataclass(frozen=True)
class Members:
    group: str
    shown: list[Json]
    page: Page
    outsiders: list[str]

    @classmethod
    async def of(cls, visit: Visit, group: str, page: int, belongs: Callable[[Json], bool]) -> Self:
        users = await visit.backend.call("GET", "/users")
        members = list(filter(belongs, users))
        shown = Page(min(page, Page(1, len(members)).last), len(members))
        outsiders = [user["username"] for user in users if group not in user["grouplist"]]
        return cls(group, members[shown.start : shown.end], shown, outsiders)
