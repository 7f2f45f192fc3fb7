"""Signing in, with a password or through the cluster's OpenID Connect provider, and out."""

import secrets
from contextlib import suppress
from http import HTTPStatus

from fastapi import APIRouter, Response

from pai_client.addresses import GATEWAY_PATH
from pai_platform.portal.failures import PageError
from pai_platform.portal.i18n import _
from pai_platform.portal.rendering import link
from pai_platform.portal.visit import SESSION, AnyVisit, Destination, Visit, name_in, redirect

router = APIRouter()

SIGN_IN = "oidc-state"
SIGN_IN_SECONDS = 600
WRONG_CREDENTIALS = ("NoUserError", "IncorrectPasswordError")


@router.get("/login")
async def show_login(visit: AnyVisit, after: Destination = "", ended: bool = False) -> Response:
    return visit.page("login.html", after=after, username="", ended=ended)


@router.post("/login")
async def log_in(visit: AnyVisit, after: Destination = "") -> Response:
    form = await visit.form()
    username = form.get("username", "")
    try:
        token = await new_token(visit, username, form.get("password", ""))
    except PageError as failure:
        if failure.code in WRONG_CREDENTIALS:
            failure.message = _("The user name or the password is wrong.")
        return visit.page("login.html", failure, after=after, username=username, ended=False)
    return _start_session(visit, token, after)


@router.get("/login/oidc")
async def leave_for_provider(visit: AnyVisit, after: Destination = "") -> Response:
    """The REST server runs the sign-in, and sends the browser back with a token."""
    state = secrets.token_urlsafe()
    origin = visit.request.base_url
    server = origin.replace(port=visit.settings.api_port, path="")
    if "x-forwarded-proto" in visit.request.headers:
        server = origin.replace(path=GATEWAY_PATH)
    back = link(f"{origin}login/oidc/return", state=state, next=after)
    response = redirect(link(f"{server}/api/v2/authn/oidc/login", redirect_uri=back))
    visit.set_cookie(response, SIGN_IN, state, SIGN_IN_SECONDS)
    return response


@router.get("/login/oidc/return")
async def ask_for_token(visit: AnyVisit) -> Response:
    """The token is in the address's fragment, which only a script can read."""
    return visit.page("oidc_return.html")


@router.post("/login/oidc/return")
async def accept_token(visit: AnyVisit, state: str = "", after: Destination = "") -> Response:
    token = (await visit.form()).get("token", "")
    # Otherwise a mere link could sign someone in to its author's account.
    began_here = state and secrets.compare_digest(state.encode(), visit.cookie(SIGN_IN).encode())
    if not began_here or not name_in(token):
        message = _("This sign-in has expired, or did not begin in this browser. Start it again.")
        failure = PageError(HTTPStatus.BAD_REQUEST, message)
        return visit.page("login.html", failure, after=after, username="", ended=False)
    response = _start_session(visit, token, after)
    visit.set_cookie(response, SIGN_IN, "", seconds=0)
    return response


@router.post("/logout")
async def log_out(visit: AnyVisit) -> Response:
    # The browser forgets the token even if the server is away and cannot revoke it.
    with suppress(PageError):
        await visit.backend.call("DELETE", "/authn/basic/logout")
    response = redirect("/login")
    visit.set_cookie(response, SESSION, "", seconds=0)
    return response


async def new_token(visit: Visit, username: str, password: str) -> str:
    seconds = visit.settings.token_lifetime_seconds
    credentials = {"username": username, "password": password, "expiration": seconds}
    login = await visit.backend_with(None).call("POST", "/authn/basic/login", json=credentials)
    return str(login["token"])


def _start_session(visit: Visit, token: str, after: str) -> Response:
    response = redirect(visit.own_page(after))
    visit.set_cookie(response, SESSION, token, visit.settings.token_lifetime_seconds)
    return response
