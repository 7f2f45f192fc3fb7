"""Scripts, styles and icons, under an address that changes whenever one of them does.

Times cannot tell a browser what is fresh, because all files in an image have the same one.
"""

import gzip
import hashlib
import json
from contextvars import ContextVar
from functools import cache
from http import HTTPStatus
from pathlib import Path

from fastapi import APIRouter, HTTPException, Request, Response

from pai_platform.portal.i18n import LANGUAGES, catalogue

MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
STATIC = Path(__file__).parent / "static"


def _read_files() -> dict[str, bytes]:
    files = {
        file.relative_to(STATIC).as_posix(): file.read_bytes()
        for file in sorted(STATIC.rglob("*"))
        if file.suffix in MEDIA_TYPES
    }
    scripts = b"".join(content for name, content in files.items() if name.endswith(".js")).decode()
    return files | {f"messages.{code}.js": _messages(code, scripts) for code in LANGUAGES}


def _messages(code: str, scripts: str) -> bytes:
    """For i18n.js: the translations of those strings that stand in some script."""
    wanted = {}
    for message in catalogue(code):
        text = message.id if isinstance(message.id, str) else message.id[0]
        if text and not message.context and json.dumps(text, ensure_ascii=False) in scripts:
            wanted[text] = message.string
    return f"globalThis.messages = {json.dumps(wanted, ensure_ascii=False)};\n".encode()


FILES = _read_files()
VERSION = hashlib.sha256(b"".join(FILES.values())).hexdigest()[:12]

prefix = ContextVar("prefix", default="")
"""Of the site that is answering."""

router = APIRouter()


@router.get("/static/{version}/{name:path}")
async def read_asset(request: Request, version: str, name: str) -> Response:
    if name not in FILES:
        raise HTTPException(HTTPStatus.NOT_FOUND)
    media_type = MEDIA_TYPES[Path(name).suffix]
    return file_response(request, FILES[name], media_type, is_lasting=version == VERSION)


def file_response(request: Request, content: bytes, media_type: str, is_lasting: bool) -> Response:
    headers = {"Vary": "Accept-Encoding"}
    if is_lasting:
        headers["Cache-Control"] = "max-age=31536000, immutable"
    if "gzip" in request.headers.get("accept-encoding", ""):
        content, headers["Content-Encoding"] = _compressed(content), "gzip"
    return Response(content, media_type=media_type, headers=headers)


def asset(name: str) -> str:
    return f"{prefix.get()}/static/{VERSION}/{name}"


_compressed = cache(gzip.compress)
