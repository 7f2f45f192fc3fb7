"""Calls to the REST server, which alone decides what a visitor may see and do."""

from http import HTTPStatus
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import Any

import httpx

from pai_client.transport import problem_from_json
from pai_platform.portal.failures import PageError
from pai_platform.portal.i18n import N_, _
from pai_platform.portal.upstream import exchange
from pai_platform.settings import Settings

Json = dict[str, Any]

TIMEOUT = httpx.Timeout(20, connect=3)
NO_ANSWER = N_(
    "The REST server is not answering. Try again shortly; if it lasts, an admin should look at "
    "`paictl service status`."
)


def connect(settings: Settings) -> httpx.AsyncClient:
    return httpx.AsyncClient(
        base_url=f"{settings.api_url}/api/v2",
        verify=settings.tls.client_context() if settings.tls else False,
        timeout=TIMEOUT,
        # Each followed log holds a connection, and must not keep a page waiting for one.
        limits=httpx.Limits(max_connections=None),
        # All visitors share this client, so it must remember nothing.
        cookies=CookieJar(DefaultCookiePolicy(allowed_domains=[])),
        trust_env=False,
    )


class Backend:
    """The REST server, as one visitor may use it. Every failure is a PageError."""

    def __init__(self, http: httpx.AsyncClient, address: str, token: str | None) -> None:
        self._http = http
        # Without the visitor's own address, one person's failed logins would lock everyone out.
        self._headers = {"X-Forwarded-For": address}
        if token:
            self._headers["Authorization"] = f"Bearer {token}"

    async def call(self, method: str, path: str, **request: Any) -> Any:
        return (await self.send(method, path, **request)).json()

    async def send(
        self, method: str, path: str, *, stream: bool = False, **request: Any
    ) -> httpx.Response:
        """With `stream`, the body is yet to be read and the caller closes the response."""
        headers = self._headers | request.pop("headers", {})
        message = self._http.build_request(method, path, headers=headers, **request)
        response = await exchange(self._http, message, stream=stream, no_answer=NO_ANSWER)
        if response.is_success:
            return response
        raise _refusal(response)


def _refusal(response: httpx.Response) -> PageError:
    try:
        body = response.json()
        problems = [problem_from_json(problem) for problem in body.get("problems", ())]
        return PageError(response.status_code, body["message"], body["code"], problems)
    except (ValueError, LookupError, AttributeError):
        message = _(
            "The REST server answers %(status)s, and gives no reason.", status=response.status_code
        )
        return PageError(HTTPStatus.BAD_GATEWAY, message)
