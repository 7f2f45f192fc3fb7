"""The caller's home and the data sets, by the paths that their tasks see, and HDFS."""

import hashlib
from collections.abc import AsyncIterator
from contextlib import aclosing, suppress
from functools import partial
from typing import Annotated

from fastapi import Depends, Query, Request
from fastapi.responses import StreamingResponse

from pai_platform.api import auditing
from pai_platform.api.access import UncountedToken
from pai_platform.api.dependencies import ConfiguredDep, DatabaseDep
from pai_platform.api.routes.code import ARCHIVE as BYTES
from pai_platform.api.storage_threads import (
    HdfsThreadsDep,
    Readable,
    StorageThreads,
    blocks_of,
    send_body,
)
from pai_platform.api.storage_threads import ThreadsDep as SharedThreadsDep
from pai_platform.api.wire import Done, Wire, new_router
from pai_platform.errors import ForbiddenUserError, InvalidParametersError
from pai_platform.hdfs import HdfsFiles, HdfsOffError, is_on_hdfs
from pai_platform.storage import Entry, Files, files_of
from pai_platform.storage.entries import Kind

router = new_router("files")

BYTES_IN = {"requestBody": {"content": BYTES}}

Count = Annotated[int, Query(ge=0, le=2**62)]
Upload = Annotated[str, Query(max_length=200, description="The client's name for the content.")]


def _files(
    request: Request, caller: UncountedToken, database: DatabaseDep, settings: ConfiguredDep
) -> Files | HdfsFiles:
    if is_on_hdfs(request.query_params.get("path", "")):
        return HdfsFiles(settings.hdfs, caller.user.name)
    return files_of(database, settings, caller.user.name)


FilesDep = Annotated[Files | HdfsFiles, Depends(_files)]


async def _threads(
    files: FilesDep, shared: SharedThreadsDep, hdfs: HdfsThreadsDep
) -> StorageThreads:
    return hdfs if isinstance(files, HdfsFiles) else shared


ThreadsDep = Annotated[StorageThreads, Depends(_threads)]


async def _body(request: Request, _after_the_login: FilesDep) -> bytes:
    return await request.body()


Body = Annotated[bytes, Depends(_body)]


class FileEntry(Wire):
    name: str
    path: str
    kind: Kind
    size: int
    modified_time: int
    executable: bool

    @classmethod
    def of(cls, entry: Entry) -> "FileEntry":
        time = int(entry.modified_at.timestamp() * 1000)
        return cls(
            name=entry.name,
            path=entry.path,
            kind=entry.kind,
            size=entry.size,
            modified_time=time,
            executable=entry.executable,
        )


class Digest(Wire):
    sha256: str


class Received(Wire):
    received: int


class Freed(Wire):
    freed_bytes: int


@router.get("")
async def list_files(files: FilesDep, threads: ThreadsDep, path: str = "") -> list[FileEntry]:
    """What a folder holds. Anything else lists itself."""
    return await threads.run(lambda: [FileEntry.of(entry) for entry in files.entries(path)])


@router.delete("")
async def remove_file(
    files: FilesDep, threads: ThreadsDep, path: str, recursive: bool = False
) -> Done:
    await threads.run(lambda: files.remove(path, recursive=recursive))
    return Done(message="It is removed.")


@router.get("/status")
async def read_status(files: FilesDep, threads: ThreadsDep, path: str = "") -> FileEntry:
    return FileEntry.of(await threads.run(lambda: files.stat(path)))


@router.get("/digest")
async def read_digest(files: FilesDep, threads: ThreadsDep, path: str) -> Digest:
    digest = hashlib.sha256()
    # Block by block, so that a huge file takes turns with other requests.
    async for block in _blocks(files, threads, path):
        await threads.run(partial(digest.update, block))
    return Digest(sha256=digest.hexdigest())


@router.put("/folder", status_code=201)
async def make_folder(files: FilesDep, threads: ThreadsDep, path: str) -> Done:
    await threads.run(lambda: files.make_folder(path))
    return Done(message="The folder is there.")


@router.post("/move")
async def move_file(files: FilesDep, threads: ThreadsDep, path: str, to: str) -> Done:
    """Gives a file or a folder another name or place. It replaces nothing."""
    auditing.note(detail=f"to={to}")
    if is_on_hdfs(path) != is_on_hdfs(to):
        raise InvalidParametersError("Nothing moves into or out of HDFS. Copy it in a job.")
    await threads.run(lambda: files.move(path, to))
    return Done(message="It is moved.")


@router.get("/content", response_class=StreamingResponse, responses={200: {"content": BYTES}})
async def read_content(
    files: FilesDep, threads: ThreadsDep, path: str, offset: Count = 0
) -> StreamingResponse:
    blocks = _blocks(files, threads, path, offset)
    # Once the answer has begun, a failure can only cut it off. The client's next try learns why.
    first = await anext(blocks, b"")

    async def content() -> AsyncIterator[bytes]:
        yield first
        async for block in blocks:
            yield block

    return StreamingResponse(content(), media_type="application/octet-stream")


@router.put("/content", status_code=201, openapi_extra=BYTES_IN)
async def write_content(
    files: FilesDep, threads: ThreadsDep, body: Body, path: str, executable: bool = False
) -> Done:
    """A small file at once. A larger one goes in parts, to `/upload`."""
    await threads.run(lambda: files.write(path, body, executable=executable))
    return Done(message="The file is stored.")


@router.get("/upload")
async def read_upload(
    files: FilesDep, threads: ThreadsDep, path: str, upload: Upload, size: Count = 0
) -> Received:
    """How far an upload has come. It is refused if a file of that `size` would not fit."""
    return Received(received=await threads.run(lambda: files.received(path, upload, size)))


@router.patch("/upload", openapi_extra=BYTES_IN)
async def extend_upload(
    files: FilesDep, threads: ThreadsDep, body: Body, path: str, upload: Upload, offset: Count
) -> Received:
    return Received(received=await threads.run(lambda: files.append(path, upload, offset, body)))


@router.patch("/upload/stream", openapi_extra=BYTES_IN)
async def extend_upload_by_stream(
    request: Request,
    files: FilesDep,
    threads: ThreadsDep,
    path: str,
    upload: Upload,
    offset: Count,
) -> Received:
    """For HDFS, whose parts are best as large as its blocks. It takes up to 128 MiB."""
    if not isinstance(files, HdfsFiles) or "content-length" not in request.headers:
        raise InvalidParametersError("This route needs an hdfs:// path and a Content-Length.")
    size = int(request.headers["content-length"])
    piece = await threads.run(partial(files.next_piece, path, upload, offset, size))
    try:
        await send_body(request, threads, piece.write)
        await threads.run(piece.finish)
    finally:
        threads.close_later(piece)
    return Received(received=offset + size)


@router.post("/upload", status_code=201)
async def finish_upload(
    files: FilesDep,
    threads: ThreadsDep,
    path: str,
    upload: Upload,
    size: Count,
    sha256: str | None = None,
    executable: bool = False,
) -> Done:
    """Checks the content, and puts it in its place in one step."""
    await threads.run(lambda: files.finish(path, upload, size, sha256, executable=executable))
    return Done(message="The file is stored.")


@router.delete("/uploads")
async def drop_uploads(
    caller: UncountedToken,
    settings: ConfiguredDep,
    files: FilesDep,
    threads: ThreadsDep,
    hdfs_threads: HdfsThreadsDep,
) -> Freed:
    """All of the caller's that are unfinished."""
    freed = await threads.run(files.drop_uploads)
    with suppress(HdfsOffError, ForbiddenUserError):
        freed += await hdfs_threads.run(HdfsFiles(settings.hdfs, caller.user.name).drop_uploads)
    return Freed(freed_bytes=freed)


async def _blocks(
    files: Files | HdfsFiles, threads: StorageThreads, path: str, offset: int = 0
) -> AsyncIterator[bytes]:
    file: Readable = await threads.run(lambda: files.open(path, offset))
    async with aclosing(blocks_of(file, threads)) as blocks:
        async for block in blocks:
            yield block
