"""What `det experiment create` sends: the file, with the code inside the JSON."""

import io
import tarfile
from http import HTTPStatus
from typing import Annotated, BinaryIO

from pydantic import Base64Bytes, Field, ValidationError

from pai_formats.jobs.model import MAX_CODE_FILES
from pai_platform.api.wire import Wire
from pai_platform.errors import (
    ApiError,
    InvalidParametersError,
    PayloadTooLargeError,
)


class NotSupportedError(ApiError):
    status = HTTPStatus.NOT_IMPLEMENTED


class File(Wire):
    path: str
    type: int
    content: Base64Bytes = b""
    mode: int = 0o644
    mtime: Annotated[int, Field(ge=-(2**40), le=2**40)] = 0


class NewExperiment(Wire):
    config: str
    model_definition: list[File] = Field([], fail_fast=True)
    activate: bool = False
    validate_only: bool = False
    template: str | None = None
    parent_id: int | None = None
    project_id: int | None = None


def read_wish(file: BinaryIO) -> NewExperiment:
    file.seek(0)
    body = file.read()
    # Parsed, each small value takes many times its size. A file has seven.
    if body.count(b",") > 10 * MAX_CODE_FILES:
        raise PayloadTooLargeError(f"The code has more than {MAX_CODE_FILES:,} files.")
    try:
        wish = NewExperiment.model_validate_json(body)
    except ValidationError as error:
        fault = error.errors(include_input=False)[0]
        where = ".".join(map(str, fault["loc"])) or "body"
        raise InvalidParametersError(f"{where}: {fault['msg']}.") from None
    if wish.template or wish.parent_id or wish.project_id or wish.validate_only:
        raise NotSupportedError(
            "Templates, projects, forks and test mode are not supported by this paictl cluster. "
            "`pai experiment validate FILE` checks a file."
        )
    return wish


def repack(files: list[File], archive: BinaryIO) -> BinaryIO:
    archive.seek(0)
    archive.truncate()
    with tarfile.open(fileobj=archive, mode="w:gz", compresslevel=1) as tar:
        for file in files:
            member = tarfile.TarInfo(file.path)
            member.mode, member.mtime = file.mode & 0o777, max(file.mtime, 0)
            if file.type == ord(tarfile.DIRTYPE):
                member.type = tarfile.DIRTYPE
            else:
                member.size = len(file.content)
            tar.addfile(member, io.BytesIO(file.content))
    return archive
