"""The caller's home and the data sets, by the paths that their tasks see."""

import hashlib
import io
from collections.abc import Iterator
from itertools import chain
from typing import Annotated, BinaryIO

from fastapi import Depends, Query, Request
from fastapi.responses import StreamingResponse

from pai_platform import accounts
from pai_platform.api.access import token_in
from pai_platform.api.routes.code import ARCHIVE as BYTES
from pai_platform.api.wire import Done, Wire, new_router
from pai_platform.storage import Entry, Files, files_of
from pai_platform.storage.failures import explained
from pai_platform.storage.files import Kind

router = new_router("files")

BLOCK_BYTES = 2**20
BYTES_IN = {"requestBody": {"content": BYTES}}

Count = Annotated[int, Query(ge=0, le=2**62)]
Upload = Annotated[str, Query(max_length=200, description="The client's name for the content.")]


def _files(request: Request) -> Files:
    """Outside the rate limit, which a folder of small files would use up in seconds."""
    database, settings = request.app.state.database, request.app.state.settings
    token = token_in(request.headers.get("Authorization", ""))
    caller = accounts.tokens.authenticate(database, settings, token)
    return files_of(database, settings, caller.user.name)


FilesDep = Annotated[Files, Depends(_files)]


async def _body(request: Request, _after_the_login: FilesDep) -> bytes:
    return await request.body()


Body = Annotated[bytes, Depends(_body)]


class FileEntry(Wire):
    name: str
    path: str
    kind: Kind
    size: int
    modified_time: int

    @classmethod
    def of(cls, entry: Entry) -> "FileEntry":
        time = int(entry.modified_at.timestamp() * 1000)
        return cls(
            name=entry.name, path=entry.path, kind=entry.kind, size=entry.size, modified_time=time
        )


class Digest(Wire):
    sha256: str


class Received(Wire):
    received: int


@router.get("")
def list_files(files: FilesDep, path: str = "") -> list[FileEntry]:
    """What a folder holds. Anything else lists itself."""
    return [FileEntry.of(entry) for entry in files.entries(path)]


@router.delete("")
def remove_file(files: FilesDep, path: str, recursive: bool = False) -> Done:
    files.remove(path, recursive=recursive)
    return Done(message="It is removed.")


@router.get("/status")
def read_status(files: FilesDep, path: str = "") -> FileEntry:
    return FileEntry.of(files.stat(path))


@router.get("/digest")
def read_digest(files: FilesDep, path: str) -> Digest:
    digest = hashlib.sha256()
    for block in _blocks(files.open(path)):
        digest.update(block)
    return Digest(sha256=digest.hexdigest())


@router.put("/folder", status_code=201)
def make_folder(files: FilesDep, path: str) -> Done:
    files.make_folder(path)
    return Done(message="The folder is there.")


@router.get("/content", response_class=StreamingResponse, responses={200: {"content": BYTES}})
def read_content(files: FilesDep, path: str, offset: Count = 0) -> StreamingResponse:
    file = files.open(path)
    file.seek(min(offset, file.seek(0, io.SEEK_END)))
    blocks = _blocks(file)
    # Once the answer has begun, a failure can only cut it off. The client's next try learns why.
    first = next(blocks, b"")
    return StreamingResponse(chain([first], blocks), media_type="application/octet-stream")


@router.put("/content", status_code=201, openapi_extra=BYTES_IN)
def write_content(files: FilesDep, body: Body, path: str, executable: bool = False) -> Done:
    """A small file at once. A larger one goes in parts, to `/upload`."""
    files.write(path, body, executable=executable)
    return Done(message="The file is stored.")


@router.get("/upload")
def read_upload(files: FilesDep, path: str, upload: Upload, size: Count = 0) -> Received:
    """How far an upload has come. It is refused if a file of that `size` would not fit."""
    return Received(received=files.received(path, upload, size))


@router.patch("/upload", openapi_extra=BYTES_IN)
def extend_upload(
    files: FilesDep, body: Body, path: str, upload: Upload, offset: Count
) -> Received:
    return Received(received=files.append(path, upload, offset, body))


@router.post("/upload", status_code=201)
def finish_upload(
    files: FilesDep,
    path: str,
    upload: Upload,
    size: Count,
    sha256: str | None = None,
    executable: bool = False,
) -> Done:
    """Checks the content, and puts it in its place in one step."""
    files.finish(path, upload, size, sha256, executable=executable)
    return Done(message="The file is stored.")


def _blocks(file: BinaryIO) -> Iterator[bytes]:
    with file:
        try:
            while block := file.read(BLOCK_BYTES):
                yield block
        except OSError as error:
            raise explained(error, "the file") from None
