"""The application: its pages, what surrounds them, and what a failure looks like."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from http import HTTPStatus

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import PlainTextResponse
from starlette.exceptions import HTTPException
from uvicorn.middleware.proxy_headers import ProxyHeadersMiddleware

from pai_platform.portal import assets, backend, libraries
from pai_platform.portal.failures import PageError
from pai_platform.portal.pages import install, job, job_list, login, openpai, submit
from pai_platform.portal.protection import Protection
from pai_platform.portal.visit import Visit
from pai_platform.settings import Settings

ROUTERS = [
    part.router for part in (assets, libraries, login, job_list, job, submit, install, openpai)
]


def create_app(settings: Settings) -> FastAPI:
    app = FastAPI(openapi_url=None, lifespan=_connected)
    app.state.settings = settings
    app.add_api_route("/healthz", _health, response_class=PlainTextResponse)
    for router in ROUTERS:
        app.include_router(router)
    for kind in (PageError, RequestValidationError, HTTPException, Exception):
        app.add_exception_handler(kind, _show_failure)
    app.add_middleware(Protection)
    # The gateway, on this same host, tells who the client is. Anyone else could lie.
    app.add_middleware(ProxyHeadersMiddleware, trusted_hosts="127.0.0.1")
    return app


@asynccontextmanager
async def _connected(app: FastAPI) -> AsyncIterator[None]:
    async with backend.connect(app.state.settings) as app.state.http:
        yield


async def _health() -> str:
    """Stays well while the REST server is away, for then the portal has that to tell."""
    return "ok"


async def _show_failure(request: Request, error: Exception) -> Response:
    visit, failure = Visit(request), _explain(error)
    if failure.status == HTTPStatus.UNAUTHORIZED:
        return visit.to_login()
    return visit.page("failure.html", failure=failure)


def _explain(error: Exception) -> PageError:
    if isinstance(error, PageError):
        return error
    if isinstance(error, RequestValidationError):
        faults = (f"{fault['loc'][-1]}: {fault['msg']}." for fault in error.errors())
        return PageError(HTTPStatus.BAD_REQUEST, f"The address is faulty. {' '.join(faults)}")
    if isinstance(error, HTTPException):
        return PageError(HTTPStatus.NOT_FOUND, "There is no page at this address.")
    message = "The portal failed. `paictl service logs -n webportal` shows why."
    return PageError(HTTPStatus.INTERNAL_SERVER_ERROR, message)
