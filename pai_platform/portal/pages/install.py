"""Handing out the `pai` command. pip has no login, so these pages need none."""

import asyncio
import re
import shlex
from contextlib import suppress
from http import HTTPStatus

from fastapi import APIRouter, Response
from starlette.datastructures import URL

from pai_client.addresses import GATEWAY_PATH
from pai_platform.portal.client_wheel import client_wheel
from pai_platform.portal.failures import PageError
from pai_platform.portal.i18n import _
from pai_platform.portal.visit import AnyVisit, Visit

router = APIRouter(prefix="/install")


@router.get("")
async def show_commands(visit: AnyVisit) -> Response:
    """They name the host by which this visitor reaches the portal, forwarded ports included."""
    # It only fills in the navigation, so the page can do without it.
    with suppress(PageError):
        await visit.identify()
    origin = visit.request.url.replace(path="", query="")
    wheel = await asyncio.to_thread(client_wheel)
    if not re.fullmatch(r"[\w.:\[\]-]+", origin.netloc, re.ASCII):
        raise PageError(HTTPStatus.BAD_REQUEST, _("The address has an odd host name."))
    source = f"{origin}/install/{wheel.file_name}"
    if origin.scheme == "https":
        # pip may not know the cluster's authority. The hash from this page vouches in its place.
        source = f'--trusted-host {origin.netloc} "{source}#sha256={wheel.sha256}"'
    user = ["-u", visit.username] if visit.username else []
    login = shlex.join(["pai", "login", "-m", _rest_server(visit, origin), *user])
    return visit.page("install.html", install=f"pip install {source}", login=login)


@router.api_route("/{file_name}", methods=["GET", "HEAD"])
def download(file_name: str) -> Response:
    if file_name != (wheel := client_wheel()).file_name:
        raise PageError(HTTPStatus.NOT_FOUND, _("This is not the current `pai`. See /install."))
    return Response(wheel.content, media_type="application/zip")


def _rest_server(visit: Visit, origin: URL) -> str:
    if "x-forwarded-proto" not in visit.request.headers:
        return str(origin.replace(port=visit.settings.api_port))
    return f"{origin}{GATEWAY_PATH}" if origin.port else str(origin)
