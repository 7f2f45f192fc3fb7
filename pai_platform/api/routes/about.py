"""What anyone may know about the server."""

from typing import Literal

from fastapi.responses import HTMLResponse, PlainTextResponse

from pai_platform.api.dependencies import ConfiguredDep
from pai_platform.api.wire import Wire, new_router

router = new_router("about")

TITLE = "PAI RESTful API"
OPENPAI_VERSION = "v1.8.0"
"""The release whose API this is. OpenPAI's clients choose their behaviour by it."""


class Info(Wire):
    name: str = TITLE
    version: str = OPENPAI_VERSION
    launcher_type: Literal["k8s"] = "k8s"
    authn_method: Literal["basic", "OIDC"]


@router.get("/healthz", response_class=PlainTextResponse)
async def health() -> str:
    """Stays well while the database is away: a restart would not bring that back."""
    return "ok"


@router.api_route(
    "/api/v1",
    methods=["GET", "POST", "PUT", "DELETE"],
    response_class=HTMLResponse,
    include_in_schema=False,
)
async def greeting() -> str:
    return f"<pre>{TITLE}</pre>"


@router.get("/api/v2/info")
async def info(settings: ConfiguredDep) -> Info:
    return Info(authn_method="OIDC" if settings.oidc else "basic")
