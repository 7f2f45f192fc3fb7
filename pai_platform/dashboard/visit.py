"""Who gets in: whoever has a token of `paictl cluster token`, or an admin's portal session."""

from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from typing import Annotated, cast

from fastapi import Depends, Request, Response

from pai_formats.dashboard import PREFIX, SIGN_IN_ACCOUNT, SIGN_IN_AUDIENCE
from pai_platform.dashboard.audit_trail import AuditTrail, Entry
from pai_platform.dashboard.cluster import Cluster
from pai_platform.dashboard.kubernetes import Kubernetes, no_answer
from pai_platform.dashboard.readings import Reader
from pai_platform.dashboard.services import Services
from pai_platform.portal.failures import PageError
from pai_platform.portal.i18n import _
from pai_platform.portal.rendering import link
from pai_platform.portal.visit import TOKEN, Visit, redirect

TOKEN_COOKIE = "dashboard"
TOKEN_HOLDER = "(cluster token)"
"""No user can have this name."""
FIRST_LIST_SECONDS = 5


class NoEntryError(PageError):
    """The portal's session is of no use here, but a token would be."""


class DashboardVisit(Visit):
    def __init__(self, request: Request) -> None:
        super().__init__(request)
        state = request.app.state
        self.kubernetes: Kubernetes = state.kubernetes
        self.cluster: Cluster = state.cluster
        self.services: Services = state.services
        self.readings: Reader = state.readings
        self._audit_trail: AuditTrail = state.audit_trail

    async def admit(self) -> None:
        # The token goes first, since the REST server may hang.
        try:
            if await self.accept_token(self.cookie(TOKEN_COOKIE)):
                return
        except PageError:
            if not self.username:
                raise
        if not self.username:
            raise PageError(HTTPStatus.UNAUTHORIZED, _("Sign in first."))
        try:
            await self.identify()
        except PageError as failure:
            if failure.status == HTTPStatus.UNAUTHORIZED:
                raise
            message = _(
                "Your session cannot be checked, so sign in with a token. %(why)s",
                why=failure.message,
            )
            raise NoEntryError(failure.status, message) from None
        if not self.is_admin:
            raise NoEntryError(HTTPStatus.FORBIDDEN, _("This page is for admins."))

    async def accept_token(self, token: str) -> bool:
        if not TOKEN.fullmatch(token):
            return False
        review = {"spec": {"token": token, "audiences": [SIGN_IN_AUDIENCE]}}
        path = "/apis/authentication.k8s.io/v1/tokenreviews"
        status = (await self.kubernetes.call("POST", path, json=review))["status"]
        # Any pod can have a token for this audience, but only of its own account.
        account = f"system:serviceaccount:{self.settings.namespace}:{SIGN_IN_ACCOUNT}"
        if not status.get("authenticated") or status["user"]["username"] != account:
            return False
        self.username, self.account = TOKEN_HOLDER, {"admin": True}
        return True

    @contextmanager
    def recording(self, action: str, target: str = "") -> Iterator[Entry]:
        """Puts what the block does into the audit log, however it ends."""
        address = self.request.client.host if self.request.client else ""
        entry = Entry(username=self.username or "", address=address, action=action, target=target)
        try:
            yield entry
        except PageError as failure:
            is_refusal = failure.status < HTTPStatus.INTERNAL_SERVER_ERROR
            entry.outcome, entry.detail = "refused" if is_refusal else "failed", failure.message
            raise
        except BaseException:
            entry.outcome = "failed"
            raise
        finally:
            self._audit_trail.add(entry)

    def to_login(self) -> Response:
        ended = "true" if self.username or self.cookie(TOKEN_COOKIE) else ""
        response = redirect(link(f"{PREFIX}/login", next=self.here, ended=ended))
        self.set_cookie(response, TOKEN_COOKIE, "", seconds=0)
        return response

    @property
    def is_behind_gateway(self) -> bool:
        return "x-forwarded-proto" in self.request.headers

    def in_portal(self, path: str) -> str:
        return path if self.is_behind_gateway else self.address_at(self.settings.portal_port, path)


async def _anyone(request: Request) -> DashboardVisit:
    return cast(DashboardVisit, Visit.of(request))


Anyone = Annotated[DashboardVisit, Depends(_anyone)]


async def _admin(visit: Anyone) -> DashboardVisit:
    await visit.admit()
    if not await visit.cluster.await_listed(FIRST_LIST_SECONDS):
        starting = _("The dashboard is still reading the cluster. Try again in a moment.")
        raise no_answer() if visit.cluster.failure else PageError(503, starting)
    return visit


Admin = Annotated[DashboardVisit, Depends(_admin)]
