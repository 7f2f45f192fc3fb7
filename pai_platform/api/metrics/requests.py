"""How many requests each route gets, and how soon it begins to answer."""

import time

from prometheus_client import CollectorRegistry, Histogram
from starlette.types import ASGIApp, Message, Receive, Scope, Send

BUCKETS = (0.01, 0.05, 0.25, 1, 5)


class RequestTimer:
    def __init__(self, app: ASGIApp, registry: CollectorRegistry) -> None:
        self.app = app
        self._seconds = Histogram(
            "pai_http_request_seconds",
            "Until the answer begins.",
            ["route", "status"],
            buckets=BUCKETS,
            registry=registry,
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started, is_answered = time.monotonic(), False

        def count(status: int) -> None:
            # Never the path, of which callers could make any number.
            route = getattr(scope.get("endpoint"), "__name__", "none")
            self._seconds.labels(route, f"{status // 100}xx").observe(time.monotonic() - started)

        async def send_and_count(message: Message) -> None:
            nonlocal is_answered
            if message["type"] == "http.response.start":
                is_answered = True
                count(message["status"])
            await send(message)

        try:
            await self.app(scope, receive, send_and_count)
        except Exception:
            if scope["type"] == "http" and not is_answered:
                count(500)
            raise
