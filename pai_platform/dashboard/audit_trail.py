"""Sends what admins did here to the REST server's audit log, and waits while that is away."""

import asyncio
import logging
from collections import deque
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime

import httpx

from pai_platform.portal.backend import Backend
from pai_platform.portal.failures import PageError

logger = logging.getLogger(__name__)

MOST_WAITING = 10_000
LONGEST_PAUSE_SECONDS = 30
LONGEST_TEXT = 1000


@dataclass(kw_only=True)
class Entry:
    at: str = field(default_factory=lambda: datetime.now(UTC).isoformat())
    username: str
    address: str
    action: str
    target: str = ""
    detail: str = ""
    outcome: str = "done"


class AuditTrail:
    def __init__(self, http: httpx.AsyncClient, key: str) -> None:
        self._server = Backend(http, "127.0.0.1", key)
        self._waiting: deque[Entry] = deque(maxlen=MOST_WAITING)
        self._news = asyncio.Event()
        self._sender = asyncio.create_task(self._keep_sending())

    def add(self, entry: Entry) -> None:
        # This line is all that remains if the process ends before the REST server is back.
        logger.info("%s", entry)
        self._waiting.append(entry)
        self._news.set()

    def close(self) -> None:
        self._sender.cancel()

    async def _keep_sending(self) -> None:
        while await self._news.wait():
            entry = self._waiting.popleft()
            if not self._waiting:
                self._news.clear()
            pause = 0.5
            while not await self._send(entry):
                await asyncio.sleep(pause)
                pause = min(pause * 1.5, LONGEST_PAUSE_SECONDS)

    async def _send(self, entry: Entry) -> bool:
        body = {key: text[:LONGEST_TEXT] for key, text in asdict(entry).items()}
        try:
            await self._server.call("POST", "/audit/dashboard", json=body)
        except PageError as failure:
            # An entry that the server can never take must not hold up the others.
            return failure.code == "InvalidParametersError"
        return True
