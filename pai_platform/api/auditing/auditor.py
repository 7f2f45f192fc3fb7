"""The middleware. An entry is stored before its caller has the answer."""

import logging
from dataclasses import replace
from http import HTTPStatus

from fastapi.concurrency import run_in_threadpool
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from pai_platform import audit
from pai_platform.api.auditing.allowances import Allowances
from pai_platform.api.auditing.entries import entry_for, route_of
from pai_platform.api.auditing.notes import Notes, taking_notes
from pai_platform.errors import NoApiError
from pai_platform.store import UNREACHABLE

logger = logging.getLogger(__name__)

READS = ("GET", "HEAD", "OPTIONS")
LEFT_OUT = ("reporting.", "files.extend_upload", "about.greeting", "det.refuse_the_rest")
"""What tasks report, the parts of an upload, whose end is recorded, and what only answers."""
UNLIMITED = ("files.", "gateway.", "entering.")
"""What no rate limit bounds."""
SOCKET_STATUSES = {"websocket.accept": HTTPStatus.OK, "websocket.close": HTTPStatus.FORBIDDEN}


class Auditor:
    def __init__(self, app: ASGIApp) -> None:
        self.app = app
        self._allowances = Allowances()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await self.app(scope, receive, send)
            return
        request, status = HTTPConnection(scope), 0

        async def record_and_send(message: Message) -> None:
            nonlocal status
            if not status:
                status = message.get("status") or SOCKET_STATUSES[message["type"]]
                if status < 500:
                    await self._record(request, notes, status)
            await send(message)

        with taking_notes() as notes:
            try:
                await self.app(scope, receive, record_and_send)
            finally:
                # It may be the database that failed, and the caller should hear so at once.
                if not 0 < status < 500:
                    await self._record(request, notes, status or 500)

    async def _record(self, request: HTTPConnection, notes: Notes, status: int) -> None:
        if not _is_recorded(request, notes):
            return
        entry, database = entry_for(request, notes, status), request.app.state.database
        is_unlimited = notes.login is not None or route_of(request).startswith(UNLIMITED)
        entries = [replace(entry, target=name, detail=more) for name, more in notes.each.items()]
        try:
            if counted := self._allowances.overdrawn(entry, is_unlimited):
                await run_in_threadpool(audit.tally, database, counted)
            else:
                await run_in_threadpool(audit.record, database, *(entries or [entry]))
        except UNREACHABLE:
            shown = replace(entry, username="") if entry.is_anonymous else entry
            logger.warning("The database is away, so the audit log lacks this: %r", shown)


def _is_recorded(request: HTTPConnection, notes: Notes) -> bool:
    if "endpoint" not in request.scope or notes.error == NoApiError.__name__ or notes.is_left_out:
        return False
    is_read = request.scope.get("method") in READS and notes.login is None
    return not is_read and not route_of(request).startswith(LEFT_OUT)
