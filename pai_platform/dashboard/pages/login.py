"""The ways in and out."""

from contextlib import suppress
from http import HTTPStatus

from fastapi import APIRouter, Request, Response

from pai_formats.dashboard import PREFIX
from pai_platform.dashboard.visit import TOKEN_COOKIE, Anyone
from pai_platform.portal.failures import PageError
from pai_platform.portal.i18n import _
from pai_platform.portal.visit import SESSION, Destination, Visit, redirect

LONGEST_SIGN_IN_SECONDS = 24 * 3600


router = APIRouter()


@router.get("/")
async def find_page(visit: Anyone) -> Response:
    """Kubernetes Dashboard's addresses are fragments, which only a script can read."""
    return visit.page("dashboard/entrance.html")


@router.get("/portal")
async def leave_for_portal(visit: Anyone) -> Response:
    return redirect(visit.in_portal("/"))


@router.get("/login")
async def show_login(visit: Anyone, after: Destination = "", ended: bool = False) -> Response:
    return visit.page("dashboard/login.html", after=after, ended=ended)


@router.post("/login")
async def log_in(visit: Anyone, after: Destination = "") -> Response:
    # A terminal may have broken the line.
    token = "".join((await visit.form()).get("token", "").split())
    if not await visit.accept_token(token):
        message = _("This token is wrong or has expired. `paictl cluster token` prints a new one.")
        failure = PageError(HTTPStatus.BAD_REQUEST, message)
        return visit.page("dashboard/login.html", failure, after=after, ended=False)
    with visit.recording("log_in", "k8s-dashboard"):
        response = redirect(visit.own_page(after, f"{PREFIX}/map"))
        visit.set_cookie(response, TOKEN_COOKIE, token, LONGEST_SIGN_IN_SECONDS)
    return response


@router.post("/logout")
async def log_out(visit: Anyone) -> Response:
    """Of the portal too, whose session would let the visitor straight back in."""
    if visit.username:
        with suppress(PageError):
            await visit.backend.call("DELETE", "/authn/basic/logout")
    response = redirect(f"{PREFIX}/login")
    for cookie in (TOKEN_COOKIE, SESSION):
        visit.set_cookie(response, cookie, "", seconds=0)
    return response


async def offer_token(request: Request, failure: Exception) -> Response:
    assert isinstance(failure, PageError)
    visit = Visit.of(request)
    return visit.page("dashboard/login.html", failure, after=visit.here, ended=False)
