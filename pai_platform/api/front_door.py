"""What happens to every request before it is routed."""

import logging
import re
import time
from ipaddress import ip_address
from urllib.parse import quote

from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from pai_formats.checkpoints import PART_BYTES
from pai_formats.jobs import MAX_CODE_BYTES, MAX_FILE_BYTES
from pai_platform.api.access import without_tokens
from pai_platform.api.refusals import response_for
from pai_platform.errors import InvalidParametersError, PayloadTooLargeError

logger = logging.getLogger(__name__)

BODY_LIMITS = {
    "/api/v2/files/upload/stream": 128 * 2**20,
    "/api/v2/gateway/webhdfs/": 2**62,
    "/api/v2/gateway/notebook": 2**62,
    "/api/v2/code": MAX_CODE_BYTES,
    "/api/v2/task/": PART_BYTES,
    "/det/api/v1/experiments": MAX_CODE_BYTES * 3 // 2,  # As base64, with the files' names.
    "/api/v2/files/": 8 * 2**20,
}
GATEWAY_PREFIX = re.compile(r"(/[\w-]+)+", re.ASCII)


class FrontDoor:
    def __init__(self, app: ASGIApp) -> None:
        self.app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "websocket" and _comes_from_this_host(scope):
            scope = {**scope, "client": _forwarded_client(scope, Headers(scope=scope))}
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return
        headers = Headers(scope=scope)
        # OpenPAI's clients are free with trailing slashes.
        path = scope["path"].rstrip("/") or "/"
        scope = {**scope, "path": path}
        if _comes_from_this_host(scope):
            _believe_proxy(scope, headers)
        send = _logged(scope, send)

        limits = (size for start, size in BODY_LIMITS.items() if path.startswith(start))
        limit = next(limits, MAX_FILE_BYTES)
        if int(headers.get("content-length", 0)) > limit:
            await response_for(_too_large(limit))(scope, receive, send)
        elif "\0" in path or b"%00" in scope["query_string"]:
            refusal = InvalidParametersError("The address holds a NUL character.")
            await response_for(refusal)(scope, receive, send)
        else:
            await self.app(scope, _limited(receive, limit), send)


def _comes_from_this_host(scope: Scope) -> bool:
    """The gateway and the portal share the server's host. Anyone else could lie in a header."""
    peer, own = scope["client"][0], scope["server"][0]
    return bool(peer == own or ip_address(peer).is_loopback)


def _forwarded_client(scope: Scope, headers: Headers) -> tuple[str, int]:
    # Only the last entry is the proxy's own word.
    forwarded = ",".join(headers.getlist("x-forwarded-for")).rpartition(",")[2].strip()
    try:
        return str(ip_address(forwarded)), 0
    except ValueError:
        return scope["client"][0], scope["client"][1]


def _believe_proxy(scope: Scope, headers: Headers) -> None:
    scope["client"] = _forwarded_client(scope, headers)
    if (scheme := headers.get("x-forwarded-proto")) in ("http", "https"):
        scope["scheme"] = scheme
    if GATEWAY_PREFIX.fullmatch(prefix := headers.get("x-forwarded-prefix", "")):
        scope["root_path"] = prefix
        scope["path"] = prefix + scope["path"]


def _limited(receive: Receive, limit: int) -> Receive:
    """For a body that is sent in chunks, with no length announced."""
    size = 0

    async def receive_within_limit() -> Message:
        nonlocal size
        message = await receive()
        size += len(message.get("body", b""))
        if size > limit:
            raise _too_large(limit)
        return message

    return receive_within_limit


def _too_large(limit: int) -> PayloadTooLargeError:
    return PayloadTooLargeError(f"The request is larger than the limit of {limit:,} bytes.")


def _logged(scope: Scope, send: Send) -> Send:
    """Logs changes and failures, without their queries. Reads and trials would drown them."""
    is_routine = scope["method"] in ("GET", "HEAD") or scope["path"].startswith("/api/v2/task/")
    started = time.monotonic()

    async def send_and_log(message: Message) -> None:
        if message["type"] == "http.response.start":
            # A job's output is text, whatever a browser may take it for.
            MutableHeaders(scope=message)["X-Content-Type-Options"] = "nosniff"
            if not is_routine or message["status"] >= 400:
                logger.info(
                    "%s %s %s %d %.0f ms",
                    scope["client"][0],
                    scope["method"],
                    # OpenPAI's route for revoking a token has the token in its path.
                    quote(without_tokens(scope["path"])),
                    message["status"],
                    (time.monotonic() - started) * 1000,
                )
        await send(message)

    return send_and_log
