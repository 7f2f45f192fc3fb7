"""Submitting a job file."""

import secrets
from http import HTTPStatus

from fastapi import APIRouter, Response

from pai_client.transport import problem_from_json
from pai_formats.jobs import MAX_FILE_BYTES
from pai_platform.portal.failures import PageError
from pai_platform.portal.rendering import job_path, render
from pai_platform.portal.visit import AnyVisit, Reader, redirect

router = APIRouter(prefix="/submit")

# A form spells a byte with up to three characters.
FORM_BYTES = 3 * MAX_FILE_BYTES + 100
SESSION_ENDED = "Your session has ended. Sign in from another tab, and then submit again."


@router.get("")
async def show_editor(visit: Reader) -> Response:
    # Better to hear that the session has ended now than after writing a job.
    await visit.backend.call("GET", "/users/me")
    example = render("example_job.yaml", name=f"hello-{secrets.token_hex(2)}")
    return visit.page("submit.html", text=f"{example}\n", max_bytes=MAX_FILE_BYTES)


@router.post("")
async def submit_job(visit: AnyVisit) -> Response:
    """Whatever goes wrong, the text comes back."""
    text = (await visit.form(FORM_BYTES)).get("text", "").replace("\r\n", "\n")
    try:
        accepted = await visit.backend.call("POST", "/jobs", content=text.encode())
    except PageError as failure:
        if failure.status == HTTPStatus.UNAUTHORIZED:
            failure.message = SESSION_ENDED
        return visit.page("submit.html", failure, text=text, max_bytes=MAX_FILE_BYTES)
    path = job_path(f"{accepted['username']}~{accepted['name']}")
    if not accepted["warnings"]:
        return redirect(path)
    warnings = [problem_from_json(warning) for warning in accepted["warnings"]]
    return visit.page("submitted.html", name=accepted["name"], path=path, warnings=warnings)
