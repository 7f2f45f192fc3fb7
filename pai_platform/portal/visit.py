"""One request: who makes it, what they sent, and the ways to answer."""

import re
from collections.abc import Iterator
from functools import cached_property
from http import HTTPStatus
from itertools import product
from typing import Annotated, Any
from urllib.parse import parse_qsl, quote, unquote

import jwt
from fastapi import Depends, Query, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse
from starlette.datastructures import URL

from pai_platform.portal import assets, i18n
from pai_platform.portal.backend import Backend
from pai_platform.portal.failures import PageError
from pai_platform.portal.i18n import _
from pai_platform.portal.navigation import Site
from pai_platform.portal.rendering import link, render
from pai_platform.settings import Settings

SESSION = "session"
NOTICE = "notice"
THEMES = ("system", "light", "dark")
SMALL_FORM_BYTES = 16_000
TOKEN = re.compile(r"[\w.-]+", re.ASCII)
# Browsers take `//host` and `/\host` for another site, and drop tabs and line breaks first.
OWN_PAGE = re.compile(r"/(?![/\\])[!-~]*")

Destination = Annotated[str, Query(alias="next")]
"""Where to go afterwards. It may lead anywhere, so it has to pass `own_page`."""


class Visit:
    """The session is the REST server's token, in a cookie. The portal itself stores nothing."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self.settings: Settings = request.app.state.settings
        self.site: Site = request.app.state.site
        self.account: dict[str, Any] = {}
        """What the REST server says of the visitor, once `identify` has asked."""
        self._fields: list[tuple[str, str]] | None = None

    @staticmethod
    def of(request: Request) -> "Visit":
        """The request's one visit. What is rendered from here on is in its language."""
        visit: Visit = getattr(request.state, "visit", None) or request.app.state.visit(request)
        request.state.visit = visit
        i18n.language.set(visit.language)
        assets.prefix.set(visit.site.prefix)
        return visit

    @cached_property
    def username(self) -> str | None:
        """Only for show: it is the REST server that checks the token."""
        return name_in(self.cookie(SESSION))

    @property
    def is_admin(self) -> bool:
        return bool(self.account.get("admin"))

    async def identify(self) -> None:
        if self.username and not self.account:
            self.account = await self.backend.call("GET", "/users/me")

    @property
    def language(self) -> str:
        if (chosen := self.cookie("language")) in i18n.LANGUAGES:
            return chosen
        return i18n.preferred_language(self.request.headers.get("accept-language", ""))

    @property
    def theme(self) -> str:
        return chosen if (chosen := self.cookie("theme")) in THEMES else "system"

    @property
    def backend(self) -> Backend:
        return self.backend_with(self.cookie(SESSION) if self.username else None)

    def backend_with(self, token: str | None) -> Backend:
        address = self.request.client.host if self.request.client else ""
        return Backend(self.request.app.state.http, address, token)

    async def form(self, max_bytes: int = SMALL_FORM_BYTES) -> dict[str, str]:
        return dict(await self._read_form(max_bytes))

    async def form_values(self, name: str, max_bytes: int = SMALL_FORM_BYTES) -> list[str]:
        return [value for field, value in await self._read_form(max_bytes) if field == name]

    def page(self, template: str, failure: PageError | None = None, **values: Any) -> Response:
        # A live page's own refreshes must not swallow the notice that another page is to show.
        is_navigation = "text/html" in self.request.headers.get("accept", "")
        notice = unquote(self.cookie(NOTICE)) if is_navigation else ""
        html = render(template, visit=self, failure=failure, last_change=notice, **values)
        response = HTMLResponse(html, failure.status if failure else HTTPStatus.OK)
        if notice:
            self.set_cookie(response, NOTICE, "", seconds=0)
        return response

    def done(self, address: str, notice: str, is_partial: bool = False) -> Response:
        """After a change: on to a page, which says once what was done."""
        response = redirect(address)
        value = f"{'warning' if is_partial else 'good'} {notice[:300]}"
        self.set_cookie(response, NOTICE, quote(value, safe=""), seconds=60)
        return response

    def to_login(self) -> Response:
        """And from there back to this page."""
        is_ambiguous = len(self.cookies(SESSION)) > 1
        ended = "true" if self.username or is_ambiguous else ""
        response = redirect(link(f"{self.site.prefix}/login", next=self.here, ended=ended))
        self.set_cookie(response, SESSION, "", seconds=0)
        if is_ambiguous:
            name = self._cookie_name(SESSION)
            for domain, path in _places_of_cookies(self.request.url):
                response.delete_cookie(name, path, domain, self._is_secure)
            response.headers.append(
                "Set-Cookie", f"{name}=; Max-Age=0; Path=/; Secure; Partitioned"
            )
        return response

    @property
    def here(self) -> str:
        """This page's address, if it can be asked for again."""
        url = self.request.url
        here = quote(url.path) + (f"?{url.query}" if url.query else "")
        return here if self.request.method == "GET" else ""

    def own_page(self, address: str, otherwise: str = "") -> str:
        """For an address that came with the request, and so may lead anywhere."""
        return address if OWN_PAGE.fullmatch(address) else otherwise or f"{self.site.prefix}/"

    def address_at(self, port: int, path: str) -> str:
        return f"{self.request.url.replace(port=port, path='', query='')}{path}"

    def cookie(self, name: str) -> str:
        """Nothing if there are two, for a page on another port may have planted either."""
        values = self.cookies(name)
        return values.pop() if len(values) == 1 else ""

    def cookies(self, name: str) -> set[str]:
        # Starlette's parser keeps only the last of a name, and trims more than browsers do.
        pairs = ";".join(self.request.headers.getlist("cookie")).split(";")
        start = f"{self._cookie_name(name)}="
        return {p.removeprefix(start) for pair in pairs if (p := pair.strip(" ")).startswith(start)}

    def set_cookie(self, response: Response, name: str, value: str, seconds: int) -> None:
        response.set_cookie(
            self._cookie_name(name),
            value,
            max_age=seconds,
            httponly=True,
            samesite="lax",
            secure=self._is_secure,
        )

    def _cookie_name(self, name: str) -> str:
        # Browsers keep one `__Host-` cookie of a name, and take it only from this host over TLS.
        guard = "__Host-" if self._is_secure else ""
        # Cookies ignore ports, and two clusters may be forwarded to one laptop.
        return f"{guard}pai-{quote(self.settings.cluster_id, safe='')}-{name}"

    @property
    def _is_secure(self) -> bool:
        return self.request.url.scheme == "https"

    async def _read_form(self, max_bytes: int) -> list[tuple[str, str]]:
        if self._fields is None:
            body = bytearray()
            async for chunk in self.request.stream():
                body += chunk
                if len(body) > max_bytes:
                    too_large = HTTPStatus.REQUEST_ENTITY_TOO_LARGE
                    raise PageError(too_large, _("The form is too large."))
            self._fields = parse_qsl(body.decode(errors="replace"))
        return self._fields


async def _visit(request: Request) -> Visit:
    return Visit.of(request)


AnyVisit = Annotated[Visit, Depends(_visit)]


async def _reader(visit: AnyVisit) -> Visit:
    return visit if visit.settings.anonymous_reads and not visit.username else await _member(visit)


async def _member(visit: AnyVisit) -> Visit:
    # Strangers reach the login page without a call to the REST server, which may be away.
    if not visit.username:
        raise PageError(HTTPStatus.UNAUTHORIZED, _("Sign in first."))
    await visit.identify()
    return visit


async def _admin(visit: AnyVisit) -> Visit:
    if not (await _member(visit)).is_admin:
        raise PageError(HTTPStatus.FORBIDDEN, _("This page is for admins."))
    return visit


Reader = Annotated[Visit, Depends(_reader)]
"""Someone who is signed in or, with anonymous reads, anyone."""
Member = Annotated[Visit, Depends(_member)]
Admin = Annotated[Visit, Depends(_admin)]


def _places_of_cookies(url: URL) -> Iterator[tuple[str | None, str]]:
    """The domains and paths that a cookie which came with this address may have been set for."""
    labels, steps = quote(url.hostname or "").split(".")[-5:], quote(url.path).split("/")[:5]
    folders = ["/".join(steps[: depth + 1]) for depth in range(len(steps))]
    paths = {path for folder in folders for path in (folder, f"{folder}/") if 0 < len(path) < 200}
    return product([None, *(".".join(labels[n:]) for n in range(len(labels) - 1))], paths)


def redirect(address: str) -> Response:
    return RedirectResponse(address, HTTPStatus.SEE_OTHER)


def name_in(token: str) -> str | None:
    if not TOKEN.fullmatch(token):
        return None
    try:
        return str(jwt.decode(token, options={"verify_signature": False})["username"])
    except (jwt.InvalidTokenError, KeyError):
        return None
