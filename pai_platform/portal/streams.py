"""Passing on a long answer of the REST server's, in constant memory."""

from collections.abc import AsyncIterator, Mapping
from urllib.parse import quote

import httpx
from fastapi.responses import StreamingResponse

from pai_platform.portal.backend import TIMEOUT

FOLLOWING = httpx.Timeout(None, connect=TIMEOUT.connect)
"""A job may print nothing for days."""


def relay(
    answer: httpx.Response, media_type: str, headers: Mapping[str, str] | None = None
) -> StreamingResponse:
    kept = {name: answer.headers[name] for name in ("X-Offset",) if name in answer.headers}
    kept |= {"X-Accel-Buffering": "no", **(headers or {})}
    return StreamingResponse(_blocks(answer), media_type=media_type, headers=kept)


def attachment(file_name: str) -> dict[str, str]:
    """The headers with which a user's file is never a page, whatever it holds."""
    return {
        "Content-Disposition": f"attachment; filename*=UTF-8''{quote(file_name, safe='')}",
        "Content-Security-Policy": "sandbox",
    }


async def _blocks(answer: httpx.Response) -> AsyncIterator[bytes]:
    """If the server goes away, so does this connection: a cut file must not pass for whole."""
    try:
        async for block in answer.aiter_bytes():
            yield block
    finally:
        await answer.aclose()
