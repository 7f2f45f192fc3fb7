"""Checkpoints and code, passed on as they come."""

from uuid import UUID

from fastapi import APIRouter, Response

from pai_platform.portal.pages.experiments.addresses import Id
from pai_platform.portal.streams import attachment, relay
from pai_platform.portal.visit import Member

router = APIRouter()


@router.get("/checkpoints/{uuid}")
async def download_checkpoint(visit: Member, uuid: UUID) -> Response:
    archive = await visit.backend.send("GET", f"/checkpoints/{uuid}/archive", stream=True)
    headers = {name: archive.headers[name] for name in ("Content-Length", "Content-Disposition")}
    return relay(archive, "application/x-tar", headers)


@router.get("/experiments/{number}/code")
async def download_code(visit: Member, number: Id) -> Response:
    archive = await visit.backend.send("GET", f"/experiments/{number}/code", stream=True)
    return relay(archive, "application/gzip", attachment(f"experiment-{number}.tar.gz"))
