"""What keeps other sites, and users' own text, from acting in a visitor's name."""

from http import HTTPStatus

from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from pai_platform.portal.failures import PageError
from pai_platform.portal.i18n import _
from pai_platform.portal.visit import Visit

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


class Protection:
    """Around every route, so that a new page cannot forget it."""

    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_protected(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        app = self.app
        is_change = scope["type"] == "http" and scope["method"] not in ("GET", "HEAD")
        if is_change and _comes_from_another_origin(Headers(scope=scope)):
            visit = Visit.of(Request(scope))
            forged = _("This request came from another site, so nothing was done.")
            app = visit.page("failure.html", failure=PageError(HTTPStatus.FORBIDDEN, forged))
        await app(scope, receive, send_protected)


def _comes_from_another_origin(headers: Headers) -> bool:
    """Browsers tell where a request comes from, in headers that no page can set.

    SameSite alone would not do: to it, every port of the master is one site.
    """
    # Sent only over TLS and to loopback, but right even behind a proxy that rewrites Host.
    if site := headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    if origin := headers.get("origin"):
        return origin.partition("://")[2] != headers.get("host")
    return False
