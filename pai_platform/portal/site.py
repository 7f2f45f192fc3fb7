"""What surrounds the pages of a site: static files, protection, and what a failure looks like."""

from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from http import HTTPStatus

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, PlainTextResponse
from starlette.exceptions import HTTPException
from uvicorn.middleware.proxy_headers import ProxyHeadersMiddleware

from pai_platform.portal import assets, backend, libraries, preferences
from pai_platform.portal.failures import PageError
from pai_platform.portal.i18n import _
from pai_platform.portal.navigation import Site
from pai_platform.portal.protection import Protection
from pai_platform.portal.visit import Visit
from pai_platform.settings import Settings

Lifespan = Callable[[FastAPI], AbstractAsyncContextManager[object]]


def build_app(
    settings: Settings,
    site: Site,
    routers: Iterable[APIRouter],
    lifespan: Lifespan = nullcontext,
    visit: type[Visit] = Visit,
) -> FastAPI:
    """The routers go under the site's prefix."""

    @asynccontextmanager
    async def running(app: FastAPI) -> AsyncIterator[None]:
        async with backend.connect(app.state.settings) as app.state.http, lifespan(app):
            yield

    app = FastAPI(openapi_url=None, lifespan=running)
    app.state.settings, app.state.site, app.state.visit = settings, site, visit
    app.add_api_route("/healthz", _health, response_class=PlainTextResponse)
    # Scripts name a library by a whole path, which cannot depend on the site.
    app.include_router(libraries.router)
    for router in (assets.router, preferences.router, *routers):
        app.include_router(router, prefix=site.prefix)
    for kind in (PageError, RequestValidationError, HTTPException, Exception):
        app.add_exception_handler(kind, _show_failure)
    app.add_middleware(Protection)
    # The gateway, on this same host, tells who the client is. Anyone else could lie.
    app.add_middleware(ProxyHeadersMiddleware, trusted_hosts="127.0.0.1")
    return app


async def _health() -> str:
    """Stays well while the REST server is away, for then the site has that to tell."""
    return "ok"


async def _show_failure(request: Request, error: Exception) -> Response:
    visit, failure = Visit.of(request), _explain(error)
    if request.headers.get("accept") == "application/json":
        return JSONResponse({"code": failure.code, "message": failure.message}, failure.status)
    if failure.status == HTTPStatus.UNAUTHORIZED:
        return visit.to_login()
    return visit.page("failure.html", failure=failure)


def _explain(error: Exception) -> PageError:
    if isinstance(error, PageError):
        return error
    if isinstance(error, RequestValidationError):
        faults = " ".join(f"{fault['loc'][-1]}: {fault['msg']}." for fault in error.errors())
        message = _("The address is faulty. %(faults)s", faults=faults)
        return PageError(HTTPStatus.BAD_REQUEST, message)
    if isinstance(error, HTTPException):
        return PageError(HTTPStatus.NOT_FOUND, _("There is no page at this address."))
    message = _("This page failed. `paictl service logs` shows why.")
    return PageError(HTTPStatus.INTERNAL_SERVER_ERROR, message)
