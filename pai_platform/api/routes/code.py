"""Uploading the code that a job runs."""

import hashlib
import tempfile
from typing import Annotated

from fastapi import Path, Request

from pai_platform import jobs
from pai_platform.api import heavy_work
from pai_platform.api.access import AnyToken
from pai_platform.api.dependencies import ArtifactsDep, SettingsDep
from pai_platform.api.wire import Done, new_router
from pai_platform.errors import InvalidParametersError, NoCodeError

router = new_router("code")

Sha256 = Annotated[str, Path(pattern="^[0-9a-f]{64}$")]
ARCHIVE = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}


@router.head("/{sha256}")
def has_code(sha256: Sha256, caller: AnyToken, artifacts: ArtifactsDep) -> None:
    if not jobs.has_code(artifacts, caller.user.name, sha256):
        raise NoCodeError(f"You have uploaded no code {sha256}.")


@router.put("/{sha256}", status_code=201, openapi_extra={"requestBody": {"content": ARCHIVE}})
async def upload_code(
    sha256: Sha256,
    request: Request,
    caller: AnyToken,
    artifacts: ArtifactsDep,
    settings: SettingsDep,
) -> Done:
    """A .tar.gz, which a job names by this hash in `extras.paictl.code`."""
    digest = hashlib.sha256()
    # Not in /tmp, which may be small or held in memory.
    with tempfile.TemporaryFile(dir=settings.artifact_folder) as archive:
        async for block in request.stream():
            digest.update(block)
            archive.write(block)
        if digest.hexdigest() != sha256:
            raise InvalidParametersError(
                f"The upload's SHA-256 is {digest.hexdigest()}, not {sha256}. Send it again."
            )
        user = caller.user.name
        await heavy_work.run(lambda: jobs.store_code(artifacts, user, archive), is_heavy=True)
    return Done(message=f"Code {sha256} is stored.")
