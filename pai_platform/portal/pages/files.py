"""The visitor's files: the home, the data sets and HDFS."""

import codecs
from collections.abc import Awaitable
from contextlib import aclosing
from http import HTTPStatus
from typing import Annotated, Any

import httpx
from fastapi import APIRouter, Query, Response
from starlette.requests import ClientDisconnect

from pai_formats.documents.text import encoding_of
from pai_platform.portal.backend import Json
from pai_platform.portal.failures import PageError
from pai_platform.portal.i18n import _
from pai_platform.portal.rendering import Page, link
from pai_platform.portal.streams import attachment, relay
from pai_platform.portal.visit import AnyVisit, Member, Visit

router = APIRouter(prefix="/files")

PAGE_SIZE = 100
PREVIEW_BYTES = 200_000
PART_BYTES, HDFS_PART_BYTES = 8 * 2**20, 64 * 2**20
# Erasing a large folder, or ending a block of HDFS, takes its time.
PATIENT = httpx.Timeout(600, connect=3)


@router.get("")
async def show_path(
    visit: Member, path: str = "~", number: Annotated[int, Query(alias="page", ge=1)] = 1
) -> Response:
    return await _page(visit, path, number)


@router.get("/download")
async def download(visit: AnyVisit, path: str) -> Response:
    name = path.rpartition("/")[2]
    return relay(await _open(visit, path), "application/octet-stream", attachment(name))


@router.post("/folder")
async def make_folder(visit: Member, path: str) -> Response:
    name = (await visit.form()).get("name", "").strip()

    async def make() -> None:
        await _call(visit, "PUT", "/folder", path=_child(path, name))

    return await _change(visit, path, make(), _("The folder %(name)s is there.", name=name))


@router.post("/rename")
async def rename(visit: Member, path: str) -> Response:
    form = await visit.form()
    name = form.get("name", "").strip()

    async def move() -> None:
        old = _child(path, form.get("old", ""))
        await _call(visit, "POST", "/move", path=old, to=_child(path, name))

    return await _change(visit, path, move(), _("It is now called %(name)s.", name=name))


@router.post("/delete")
async def delete(visit: Member, path: str) -> Response:
    name = (await visit.form()).get("name", "")

    async def erase() -> None:
        await _call(visit, "DELETE", "", path=_child(path, name), recursive=True)

    return await _change(visit, path, erase(), _("%(name)s is deleted.", name=name))


@router.get("/upload")
async def begin_upload(visit: AnyVisit, path: str, upload: str, size: int) -> Json:
    """How much has arrived before, how much to send at a time, and whether it replaces a file."""
    so_far = await _call(visit, "GET", "/upload", path=path, upload=upload, size=size)
    try:
        exists = bool(await _call(visit, "GET", "/status", path=path))
    except PageError as failure:
        if failure.status != HTTPStatus.NOT_FOUND:
            raise
        exists = False
    part_bytes = HDFS_PART_BYTES if _is_on_hdfs(path) else PART_BYTES
    return {"received": so_far["received"], "partBytes": part_bytes, "exists": exists}


@router.patch("/upload")
async def extend_upload(visit: AnyVisit, path: str, upload: str, offset: int) -> Any:
    try:
        return await visit.backend.call(
            "PATCH",
            "/files/upload/stream" if _is_on_hdfs(path) else "/files/upload",
            params={"path": path, "upload": upload, "offset": offset},
            headers={"Content-Length": visit.request.headers.get("content-length", "0")},
            content=visit.request.stream(),
            timeout=PATIENT,
        )
    except ClientDisconnect:
        raise PageError(HTTPStatus.BAD_REQUEST, _("The upload was cut short.")) from None


@router.post("/upload")
async def finish_upload(visit: AnyVisit, path: str, upload: str, size: int) -> Any:
    return await _call(visit, "POST", "/upload", path=path, upload=upload, size=size)


async def _page(
    visit: Visit, path: str, number: int = 1, failure: PageError | None = None
) -> Response:
    place = "hdfs" if _is_on_hdfs(path) else "data" if path.startswith("/datasets") else "home"
    try:
        entry = await _call(visit, "GET", "/status", path=path)
        if entry["kind"] == "folder":
            template, values = "folder", await _folder(visit, entry["path"], place, number)
        else:
            template, values = "file", await _preview(visit, entry)
    except PageError as refusal:
        if refusal.status == HTTPStatus.UNAUTHORIZED:
            raise
        return visit.page("files/layout.html", refusal, place=place, steps=[])
    values |= {"place": place, "steps": _steps(entry["path"]), "entry": entry}
    return visit.page(f"files/{template}.html", failure, **values)


async def _folder(visit: Visit, path: str, place: str, number: int) -> Json:
    entries = await _call(visit, "GET", "", path=path)
    entries.sort(key=lambda entry: (entry["kind"] != "folder", entry["name"].casefold()))
    page = Page(min(number, Page(1, len(entries), PAGE_SIZE).last), len(entries), PAGE_SIZE)
    quota = None
    if place != "hdfs":
        quota = await visit.backend.call("GET", f"/users/{visit.account['username']}/quota")
    may_change = place != "data" or f"{path}/".startswith(f"/datasets/{visit.username}/")
    shown = entries[page.start : page.end]
    return {"entries": shown, "page": page, "quota": quota, "may_change": may_change}


async def _preview(visit: Visit, entry: Json) -> Json:
    start = b""
    async with aclosing(await _open(visit, entry["path"])) as content:
        async for block in content.aiter_bytes():
            if len(start := start + block) > PREVIEW_BYTES:
                break
    return {"text": _as_text(start[:PREVIEW_BYTES]), "limit": PREVIEW_BYTES}


def _as_text(start: bytes) -> str | None:
    """The start may end within a character."""
    text = codecs.getincrementaldecoder(encoding_of(start))("replace").decode(start)
    is_binary = "\0" in text or text.count("\N{REPLACEMENT CHARACTER}") > len(text) / 10
    return None if is_binary else text.removeprefix("\ufeff")


async def _change(visit: Visit, folder: str, change: Awaitable[None], notice: str) -> Response:
    try:
        await change
    except PageError as failure:
        return await _page(visit, folder, failure=failure)
    return visit.done(link("/files", path=folder), notice)


async def _call(visit: Visit, method: str, route: str, **query: Any) -> Any:
    patience = {} if method == "GET" else {"timeout": PATIENT}
    return await visit.backend.call(method, f"/files{route}", params=query, **patience)


async def _open(visit: Visit, path: str) -> httpx.Response:
    return await visit.backend.send("GET", "/files/content", params={"path": path}, stream=True)


def _child(folder: str, name: str) -> str:
    if name in ("", ".", "..") or "/" in name:
        message = _("A name cannot be empty or only dots, and has no slash.")
        raise PageError(HTTPStatus.BAD_REQUEST, message)
    return f"{folder.removesuffix('/')}/{name}"


def _steps(path: str) -> list[tuple[str, str]]:
    """The name and the path of each folder on the way, from the first that may be opened."""
    parts = path.removesuffix("/").split("/")
    first = 2 if path.startswith("/datasets") else 3
    top = "/".join(parts[:first])
    below = [(parts[end - 1], "/".join(parts[:end])) for end in range(first + 1, len(parts) + 1)]
    return [("hdfs://", f"{top}/") if _is_on_hdfs(path) else (top, top), *below]


def _is_on_hdfs(path: str) -> bool:
    return path.lower().startswith("hdfs:/")
