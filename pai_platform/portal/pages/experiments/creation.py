"""Creating an experiment, from the example or as a fork of another."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import aclosing
from http import HTTPStatus
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from fastapi.responses import JSONResponse

from pai_client.experiment_code import BUILT_IN_RULES
from pai_client.transport import problem_from_json
from pai_formats.jobs.model import HIDDEN, MAX_CODE_BYTES, MAX_CODE_FILES, MAX_FILE_BYTES
from pai_platform.portal.failures import PageError
from pai_platform.portal.i18n import _
from pai_platform.portal.rendering import render
from pai_platform.portal.visit import AnyVisit, Member, Visit, redirect

router = APIRouter(prefix="/experiments")

# A form spells a byte with up to three characters.
FORM_BYTES = 3 * MAX_FILE_BYTES + 2000
UPLOAD_SECONDS = 300
FOLDER_RULES = {"builtIn": BUILT_IN_RULES, "maxBytes": MAX_CODE_BYTES, "maxFiles": MAX_CODE_FILES}


@router.get("/new")
async def show_editor(visit: Member, fork: Annotated[int | None, Query(ge=0)] = None) -> Response:
    if fork is None:
        return _editor(visit, {"text": render("experiments/example.yaml") + "\n"})
    parent, file = await asyncio.gather(
        visit.backend.call("GET", f"/experiments/{fork}"),
        visit.backend.send("GET", f"/experiments/{fork}/config"),
    )
    form = {"text": file.text}
    if parent["codeSha256"] and (visit.is_admin or parent["username"] == visit.username):
        form |= {"fork": str(fork), "about": _("The code of experiment %(id)s", id=fork)}
    return _editor(visit, form)


@router.post("/code")
async def upload_code(visit: Member) -> Response:
    return JSONResponse(await _store_code(visit, visit.request.stream()))


@router.post("/new")
async def create_experiment(visit: AnyVisit) -> Response:
    """Whatever goes wrong, the text and the uploaded code come back."""
    form = await visit.form(FORM_BYTES)
    form["text"] = form.get("text", "").replace("\r\n", "\n")
    only_check = "check" in form
    try:
        body = {"config": form["text"], "paused": "paused" in form, "validateOnly": only_check}
        code = None if only_check else form.get("code") or await _copy_code(visit, form)
        answer = await visit.backend.call("POST", "/experiments", json=body | {"code": code})
    except PageError as failure:
        if failure.status == HTTPStatus.UNAUTHORIZED:
            failure.message = _("Your session has ended. Sign in from another tab, and try again.")
        return _editor(visit, form, failure)
    warnings = [problem_from_json(warning) for warning in answer["warnings"]]
    if only_check:
        return _editor(visit, form, warnings=warnings)
    experiment = answer["experiment"]
    if warnings:
        return visit.page("experiments/created.html", experiment=experiment, warnings=warnings)
    return redirect(f"/experiments/{experiment['id']}")


def _editor(
    visit: Visit, form: dict[str, str], failure: PageError | None = None, warnings: Any = None
) -> Response:
    return visit.page(
        "experiments/new.html",
        failure,
        form=form,
        warnings=warnings,
        lacks_secrets=HIDDEN in form["text"],
        max_bytes=MAX_FILE_BYTES,
        folder_rules=FOLDER_RULES,
    )


async def _copy_code(visit: Visit, form: dict[str, str]) -> str | None:
    """Code is stored under its owner, and an admin may fork another's experiment."""
    if not form.get("fork", "").isdecimal():
        return None
    source = await visit.backend.send("GET", f"/experiments/{form['fork']}/code", stream=True)
    async with aclosing(source):
        return str((await _store_code(visit, source.aiter_bytes()))["sha256"])


async def _store_code(visit: Visit, archive: AsyncIterator[bytes]) -> Any:
    return await visit.backend.call("POST", "/code", content=archive, timeout=UPLOAD_SECONDS)
