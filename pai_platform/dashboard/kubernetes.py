"""The calls that a visitor waits for. Every failure is a PageError."""

from http import HTTPStatus
from typing import Any
from urllib.parse import quote

import httpx

from pai_formats.health.objects import Manifest
from pai_platform.kube.api import explanation
from pai_platform.kube.service_account import ServiceAccount
from pai_platform.portal.failures import PageError
from pai_platform.portal.i18n import N_, _
from pai_platform.portal.upstream import exchange

NO_ANSWER = N_("Kubernetes is not answering. `paictl cluster status` shows why.")


class Kubernetes:
    def __init__(self, account: ServiceAccount) -> None:
        self._account = account
        self._http = httpx.AsyncClient(
            base_url=f"https://{account.address}",
            verify=account.tls,
            trust_env=False,
            timeout=httpx.Timeout(10, connect=3),
            # Each followed log holds a connection.
            limits=httpx.Limits(max_connections=None),
        )

    async def aclose(self) -> None:
        await self._http.aclose()

    async def call(self, method: str, path: str, **request: Any) -> Manifest:
        answer: Manifest = (await self.send(method, path, **request)).json()
        return answer

    async def send(
        self, method: str, path: str, *, stream: bool = False, **request: Any
    ) -> httpx.Response:
        headers = self._account.headers()
        if method == "PATCH":
            headers["Content-Type"] = "application/merge-patch+json"
        message = self._http.build_request(method, path, headers=headers, **request)
        response = await exchange(self._http, message, stream=stream, no_answer=NO_ANSWER)
        if response.is_success:
            return response
        # Kubernetes' distrust of the dashboard is no reason to sign its visitor out.
        distrusts = response.status_code in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)
        status = (
            HTTPStatus.BAD_GATEWAY
            if distrusts or response.is_server_error
            else response.status_code
        )
        raise PageError(status, _("Kubernetes says: %(words)s", words=explanation(response)))


def no_answer() -> PageError:
    return PageError(HTTPStatus.SERVICE_UNAVAILABLE, _(NO_ANSWER))


def path_of(kind: str, name: str, namespace: str | None = None) -> str:
    parts = ("namespaces", namespace, kind, name) if namespace else (kind, name)
    if any(not part.strip(".") for part in parts):
        raise PageError(HTTPStatus.NOT_FOUND, _("There is no page at this address."))
    return "/api/v1/" + "/".join(quote(part, safe="") for part in parts)
