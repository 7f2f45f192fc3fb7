"""One request: who makes it, what they sent, and the ways to answer."""

import re
from functools import cached_property
from http import HTTPStatus
from typing import Annotated, Any
from urllib.parse import parse_qsl, quote

import jwt
from fastapi import Depends, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from pai_platform.portal.backend import Backend
from pai_platform.portal.failures import PageError
from pai_platform.portal.rendering import link, render
from pai_platform.settings import Settings

SESSION = "session"
SMALL_FORM_BYTES = 16_000
TOKEN = re.compile(r"[\w.-]+", re.ASCII)


class Visit:
    """The session is the REST server's token, in a cookie. The portal itself stores nothing."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self.settings: Settings = request.app.state.settings

    @cached_property
    def username(self) -> str | None:
        """Only for show: it is the REST server that checks the token."""
        return name_in(self.cookie(SESSION))

    @property
    def backend(self) -> Backend:
        return self.backend_with(self.cookie(SESSION) if self.username else None)

    def backend_with(self, token: str | None) -> Backend:
        address = self.request.client.host if self.request.client else ""
        return Backend(self.request.app.state.http, address, token)

    async def form(self, max_bytes: int = SMALL_FORM_BYTES) -> dict[str, str]:
        body = bytearray()
        async for chunk in self.request.stream():
            body += chunk
            if len(body) > max_bytes:
                raise PageError(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, "The form is too large.")
        return dict(parse_qsl(body.decode(errors="replace")))

    def page(self, template: str, failure: PageError | None = None, **values: Any) -> Response:
        html = render(template, visit=self, failure=failure, **values)
        return HTMLResponse(html, failure.status if failure else HTTPStatus.OK)

    def to_login(self) -> Response:
        """And from there back to this page."""
        url = self.request.url
        here = quote(url.path) + (f"?{url.query}" if url.query else "")
        back = here if self.request.method == "GET" else ""
        response = redirect(link("/login", next=back, ended="true" if self.username else ""))
        self.set_cookie(response, SESSION, "", seconds=0)
        return response

    def cookie(self, name: str) -> str:
        return self.request.cookies.get(self._cookie_name(name), "")

    def set_cookie(self, response: Response, name: str, value: str, seconds: int) -> None:
        response.set_cookie(
            self._cookie_name(name),
            value,
            max_age=seconds,
            httponly=True,
            samesite="lax",
            secure=self.request.url.scheme == "https",
        )

    def _cookie_name(self, name: str) -> str:
        # Cookies ignore ports, and two clusters may be forwarded to one laptop.
        return f"pai-{quote(self.settings.cluster_id, safe='')}-{name}"


async def _visit(request: Request) -> Visit:
    return Visit(request)


AnyVisit = Annotated[Visit, Depends(_visit)]


async def _reader(visit: AnyVisit) -> Visit:
    if not visit.username and not visit.settings.anonymous_reads:
        raise PageError(HTTPStatus.UNAUTHORIZED, "Sign in first.")
    return visit


Reader = Annotated[Visit, Depends(_reader)]
"""Sends strangers to the login page without asking the REST server, which may be away."""


def redirect(address: str) -> Response:
    return RedirectResponse(address, HTTPStatus.SEE_OTHER)


def name_in(token: str) -> str | None:
    if not TOKEN.fullmatch(token):
        return None
    try:
        return str(jwt.decode(token, options={"verify_signature": False})["username"])
    except (jwt.InvalidTokenError, KeyError):
        return None
