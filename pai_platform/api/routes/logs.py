"""Tasks' output."""

import asyncio
import time
from collections.abc import AsyncIterator
from dataclasses import asdict, dataclass, replace
from itertools import islice
from typing import Annotated

import jwt
from fastapi import Depends, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import PlainTextResponse, StreamingResponse

from pai_platform import jobs
from pai_platform.accounts.tokens import ALGORITHM, signing_key
from pai_platform.api.dependencies import ArtifactsDep, DatabaseDep, SettingsDep
from pai_platform.api.job_access import ReadableJob
from pai_platform.api.routes.job_history import TASK_PATH
from pai_platform.api.wire import Wire, new_router
from pai_platform.errors import NoJobError, UnauthorizedUserError
from pai_platform.jobs import log_search
from pai_platform.store import UNREACHABLE

router = new_router("jobs")
links = new_router("jobs")

BLOCK_BYTES = 2**18
POLL_SECONDS = 0.3
TAIL_BYTES = 16 * 2**10
LINK_SECONDS = 600
LINK_PURPOSE = "log link"


class Location(Wire):
    name: str
    uri: str


class Locations(Wire):
    locations: list[Location]


class Match(Wire):
    offset: int
    line: int
    text: str


class Matches(Wire):
    matches: list[Match]
    next_offset: int | None
    """Where to search on from, if there are more."""


@dataclass(frozen=True)
class LogReader:
    database: DatabaseDep
    artifacts: ArtifactsDep

    def read(self, address: jobs.LogAddress, offset: int) -> jobs.LogChunk:
        return jobs.read_log(self.database, self.artifacts, address, offset, BLOCK_BYTES)

    def respond(self, address: jobs.LogAddress, offset: int, *, follow: bool) -> Response:
        first = self.read(address, offset)
        same_log = replace(address, attempt=first.attempt, retry=first.retry)
        headers = {
            "X-Attempt": str(first.attempt),
            "X-Retry": str(first.retry),
            "X-Offset": str(first.offset),
            "X-Accel-Buffering": "no",
        }
        stream = self._stream(same_log, first, follow)
        return StreamingResponse(stream, media_type="text/plain", headers=headers)

    async def _stream(
        self, address: jobs.LogAddress, chunk: jobs.LogChunk, follow: bool
    ) -> AsyncIterator[bytes]:
        size_at_first = chunk.size
        while True:
            yield chunk.content
            position = chunk.offset + len(chunk.content)
            is_caught_up = position >= chunk.size
            if (is_caught_up and chunk.is_final) or (not follow and position >= size_at_first):
                return
            if is_caught_up:
                await asyncio.sleep(POLL_SECONDS)
            try:
                chunk = await self._read_patiently(address, position)
            except NoJobError:
                return

    async def _read_patiently(self, address: jobs.LogAddress, offset: int) -> jobs.LogChunk:
        """Jobs run on while the database is away, so their followers should wait for it too."""
        while True:
            try:
                return await run_in_threadpool(self.read, address, offset)
            except UNREACHABLE:
                await asyncio.sleep(1)


LogReaderDep = Annotated[LogReader, Depends()]


@router.get("/{job}/log", response_class=PlainTextResponse)
def read_log(
    name: ReadableJob,
    reader: LogReaderDep,
    role: str | None = None,
    index: int = 0,
    attempt: int | None = None,
    retry: int | None = None,
    offset: int = 0,
    follow: bool = False,
) -> Response:
    """From byte `offset`, which counts from the end if negative. `follow` streams to the end."""
    address = jobs.LogAddress(name.user, name.name, role, index, attempt, retry)
    return reader.respond(address, offset, follow=follow)


@router.get("/{job}/log/search")
def search_log(
    name: ReadableJob,
    reader: LogReaderDep,
    text: Annotated[str, Query(min_length=1, max_length=1000)],
    role: str | None = None,
    index: int = 0,
    attempt: int | None = None,
    retry: int | None = None,
    offset: Annotated[int, Query(ge=0, le=2**62)] = 0,
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
) -> Matches:
    """The lines that hold `text`, from byte `offset` on. ASCII letters match in either case."""
    address = jobs.LogAddress(name.user, name.name, role, index, attempt, retry)
    search = log_search.search_log(reader.database, reader.artifacts, address, text, offset)
    found = [Match(**asdict(match)) for match in islice(search, limit + 1)]
    return Matches(
        matches=found[:limit], next_offset=found[limit].offset if found[limit:] else None
    )


@router.get(TASK_PATH + "/{retry}/logs")
def locate_log(
    name: ReadableJob,
    attempt: int,
    role: str,
    index: int,
    retry: int,
    request: Request,
    reader: LogReaderDep,
    settings: SettingsDep,
    tail_mode: Annotated[bool, Query(alias="tailMode")] = False,
    tail: Annotated[bool, Query(alias="tail-mode")] = False,
) -> Locations:
    """A link that opens this one log, with no login, for ten minutes."""
    address = jobs.LogAddress(name.user, name.name, role, index, attempt, retry)
    reader.read(address, -1)
    claims = {
        "log": asdict(address),
        "offset": -TAIL_BYTES if tail or tail_mode else 0,
        "exp": int(time.time()) + LINK_SECONDS,
    }
    ticket = jwt.encode(claims, signing_key(settings, LINK_PURPOSE), ALGORITHM)
    uri = f"{request.base_url}api/v2/log?ticket={ticket}"
    return Locations(locations=[Location(name="all", uri=uri)])


@links.get("/log", include_in_schema=False)
def open_link(reader: LogReaderDep, settings: SettingsDep, ticket: str = "") -> Response:
    try:
        claims = jwt.decode(ticket, signing_key(settings, LINK_PURPOSE), [ALGORITHM])
    except jwt.InvalidTokenError:
        raise UnauthorizedUserError("This link is invalid or has expired. Ask again.") from None
    return reader.respond(jobs.LogAddress(**claims["log"]), claims["offset"], follow=False)
