"""Other people's scripts and styles, which the bundle puts into the platform's image."""

from functools import cache
from http import HTTPStatus
from pathlib import Path

from fastapi import APIRouter, HTTPException, Request, Response

from pai_platform.portal.assets import file_response

_MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript"}

router = APIRouter()


@router.get("/libraries/{path:path}")
async def read_library(request: Request, path: str) -> Response:
    """`path` starts with NAME@VERSION, so what it names never changes."""
    files = _files_in(request.app.state.settings.browser_libraries)
    if path not in files:
        raise HTTPException(HTTPStatus.NOT_FOUND)
    media_type = _MEDIA_TYPES.get(Path(path).suffix, "text/plain")
    return file_response(request, files[path], media_type, is_lasting=True)


@cache
def _files_in(folder: Path) -> dict[str, bytes]:
    files = (path for path in folder.glob("*@*/**/*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}
