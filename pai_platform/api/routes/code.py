"""Uploading the code that a job runs."""

import hashlib
import tempfile

from fastapi import Request

from pai_platform import jobs
from pai_platform.api import heavy_work
from pai_platform.api.access import AnyToken
from pai_platform.api.dependencies import ArtifactsDep, SettingsDep
from pai_platform.api.wire import Done, Sha256, Wire, new_router
from pai_platform.errors import InvalidParametersError, NoCodeError
from pai_platform.settings import Settings
from pai_platform.store.artifacts import ArtifactStore

router = new_router("code")

ARCHIVE = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}


class StoredCode(Wire):
    sha256: str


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
    await _store(request, caller.user.name, artifacts, settings, sha256)
    return Done(message=f"Code {sha256} is stored.")


@router.post("", status_code=201, openapi_extra={"requestBody": {"content": ARCHIVE}})
async def add_code(
    request: Request, caller: AnyToken, artifacts: ArtifactsDep, settings: SettingsDep
) -> StoredCode:
    """The same for a client that cannot hash, such as a page without TLS."""
    return StoredCode(sha256=await _store(request, caller.user.name, artifacts, settings, None))


async def _store(
    request: Request, user: str, artifacts: ArtifactStore, settings: Settings, sha256: str | None
) -> str:
    digest = hashlib.sha256()
    # Not in /tmp, which may be small or held in memory.
    with tempfile.TemporaryFile(dir=settings.artifact_folder) as archive:
        async for block in request.stream():
            digest.update(block)
            archive.write(block)
        if sha256 and digest.hexdigest() != sha256:
            raise InvalidParametersError(
                f"The upload's SHA-256 is {digest.hexdigest()}, not {sha256}. Send it again."
            )
        await heavy_work.run(lambda: jobs.store_code(artifacts, user, archive), is_heavy=True)
    return digest.hexdigest()
