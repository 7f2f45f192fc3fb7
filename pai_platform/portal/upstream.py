"""Asking another server on a visitor's behalf."""

import logging
from http import HTTPStatus

import httpx

from pai_platform.portal.failures import PageError
from pai_platform.portal.i18n import _

logger = logging.getLogger(__name__)


async def exchange(
    http: httpx.AsyncClient, request: httpx.Request, *, stream: bool, no_answer: str
) -> httpx.Response:
    """A refusal's body is read, even with `stream`. `no_answer` is yet to be translated."""
    try:
        response = await http.send(request, stream=stream)
        if not response.is_success:
            await response.aread()
    except httpx.TransportError as error:
        logger.warning("%s does not answer: %r", http.base_url, error)
        raise PageError(HTTPStatus.SERVICE_UNAVAILABLE, _(no_answer)) from None
    return response
