"""The switches for language and theme. A browser keeps its choice in a cookie."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from pai_platform.portal.i18n import LANGUAGES
from pai_platform.portal.visit import THEMES, AnyVisit, redirect

YEAR = 365 * 24 * 3600

router = APIRouter()


@router.post("/preferences")
async def choose(visit: AnyVisit, after: Annotated[str, Query(alias="next")] = "") -> Response:
    form, response = await visit.form(), redirect(visit.own_page(after))
    for name, choices in (("language", LANGUAGES), ("theme", THEMES)):
        if form.get(name) in choices:
            visit.set_cookie(response, name, form[name], YEAR)
    return response
