"""Every failure leaves the server as `{code, message}`."""

import logging
from collections.abc import Mapping
from http import HTTPStatus

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from pai_platform.api import auditing
from pai_platform.api.wire import Refusal, Remark
from pai_platform.errors import (
    ApiError,
    InvalidParametersError,
    NoApiError,
    TooManyRequestsError,
    UnavailableError,
    UnknownError,
)
from pai_platform.store import UNREACHABLE

logger = logging.getLogger(__name__)


def install(app: FastAPI) -> None:
    expected = (ApiError, RequestValidationError, HTTPException, ClientDisconnect, *UNREACHABLE)
    for kind in (*expected, Exception):
        app.add_exception_handler(kind, _handle)


def response_for(error: ApiError) -> JSONResponse:
    auditing.note_error(error.code)
    problems = [Remark.of(problem) for problem in error.problems] or None
    body = Refusal(code=error.code, message=error.message, problems=problems)
    return JSONResponse(body.model_dump(exclude_none=True), error.status, _headers(error))


async def _handle(request: Request, error: Exception) -> JSONResponse:
    return response_for(_explain(request, error))


def _explain(request: Request, error: Exception) -> ApiError:
    if isinstance(error, ApiError):
        return error
    if isinstance(error, RequestValidationError):
        # Never the input itself, which may be a password.
        faults = (
            f"{'.'.join(map(str, fault['loc'][1:])) or 'body'}: {fault['msg']}."
            for fault in error.errors()[:10]
        )
        return InvalidParametersError(" ".join(faults))
    if isinstance(error, ClientDisconnect):
        return InvalidParametersError("The request was cut short.")
    if isinstance(error, HTTPException):
        if error.status_code in (HTTPStatus.NOT_FOUND, HTTPStatus.METHOD_NOT_ALLOWED):
            return NoApiError(f"There is no such {request.method} route. See /api/docs.")
        return InvalidParametersError(error.detail)
    if isinstance(error, UNREACHABLE):
        logger.warning("The database is unavailable: %s", str(error).partition("\n")[0])
        return UnavailableError(
            "The database is not answering. Try again shortly; if it lasts, an admin should "
            "look at `paictl service status`."
        )
    return UnknownError("The server failed. `paictl service logs -n rest-server` shows why.")


def _headers(error: ApiError) -> Mapping[str, str]:
    if isinstance(error, TooManyRequestsError):
        return {"Retry-After": str(error.retry_after_seconds)}
    if error.status == HTTPStatus.UNAUTHORIZED:
        return {"WWW-Authenticate": "Bearer"}
    return {}
