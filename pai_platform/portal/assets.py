"""Scripts, styles and icons, under an address that changes whenever one of them does.

Times cannot tell a browser what is fresh, because all files in an image have the same one.
"""

import hashlib
from http import HTTPStatus
from pathlib import Path

from fastapi import APIRouter, HTTPException, Response

MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
FILES = {
    file.name: file.read_bytes()
    for file in sorted((Path(__file__).parent / "static").iterdir())
    if file.suffix in MEDIA_TYPES
}
VERSION = hashlib.sha256(b"".join(FILES.values())).hexdigest()[:12]

router = APIRouter()


@router.get("/static/{version}/{name}")
async def read_asset(version: str, name: str) -> Response:
    if name not in FILES:
        raise HTTPException(HTTPStatus.NOT_FOUND)
    headers = {"Cache-Control": "max-age=31536000, immutable"} if version == VERSION else {}
    return Response(FILES[name], media_type=MEDIA_TYPES[Path(name).suffix], headers=headers)


def asset(name: str) -> str:
    return f"/static/{VERSION}/{name}"
