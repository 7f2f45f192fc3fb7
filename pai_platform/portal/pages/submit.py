"""Submitting a job, from a form or a file."""

from contextlib import suppress
from http import HTTPStatus
from typing import Any

from fastapi import APIRouter, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel, ValidationError

from pai_client.transport import problem_from_json
from pai_formats.jobs import MAX_FILE_BYTES
from pai_platform.portal.failures import PageError
from pai_platform.portal.i18n import N_, _
from pai_platform.portal.job_form import Draft, fresh_name, with_change
from pai_platform.portal.rendering import job_path, link, render
from pai_platform.portal.visit import AnyVisit, Member, Visit, redirect

router = APIRouter(prefix="/submit")

# A form spells a byte with up to three characters.
FORM_BYTES = 3 * MAX_FILE_BYTES + 100
SMALL_FILE_BYTES = 16_000
MOST_ROLES = 50
STARTERS = {
    "hello": ("hello.yaml", N_("Hello")),
    "roles": ("roles.yaml", N_("A server and workers")),
    "home": ("home.yaml", N_("Results in the home")),
    "v1": ("v1.json", N_("Format v1")),
}
SESSION_ENDED = N_("Your session has ended. Sign in from another tab, and then submit again.")


class Choices(BaseModel):
    virtual_clusters: list[str] = []
    pools: list[str] = []


async def choices_of(visit: Visit) -> Choices:
    await visit.identify()
    pools = await visit.backend.call("GET", "/pools")
    return Choices(
        virtual_clusters=visit.account.get("virtualCluster", []),
        pools=[pool["name"] for pool in pools],
    )


@router.get("")
async def show_editor(visit: Member, template: str = "hello", clone: str = "") -> Response:
    if clone:
        # The REST server keeps a job's secrets apart, and never gives them back.
        stored = await visit.backend.send("GET", f"{job_path(clone)}/config")
        name = fresh_name(clone.split("~", 1)[-1])
        text = await run_in_threadpool(with_change, stored.text, "name", name)
    elif template in STARTERS:
        starter = f"submit/starters/{STARTERS[template][0]}"
        text = render(starter, name=fresh_name(template)) + "\n"
    else:
        raise PageError(HTTPStatus.NOT_FOUND, _("There is no such template."))
    return await _page(visit, text, await choices_of(visit), "" if clone else template)


@router.post("/form")
async def follow_change(visit: AnyVisit) -> dict[str, str]:
    """The file after a change to one field, if any, and the form and the faults of that file."""
    sent = await visit.form(2 * FORM_BYTES)
    text, typed, refusal = sent.get("text", ""), sent.get("value", ""), ""
    # Asking at every keystroke would use up the visitor's rate, but strangers get no heavy work.
    if len(text) + len(typed) > SMALL_FILE_BYTES:
        await visit.backend.call("GET", "/users/me")
    try:
        choices = Choices.model_validate_json(sent.get("choices", "{}")[:SMALL_FILE_BYTES])
    except ValidationError:
        choices = Choices()
    try:
        text = await run_in_threadpool(with_change, text, sent.get("field", ""), typed)
    except PageError as failure:
        refusal = failure.message
    values = await _values(text, choices)
    return {
        "text": text,
        "refusal": refusal,
        "fields": render("submit/fields.html", **values) if values["draft"].form else "",
        "findings": render("submit/findings.html", **values),
    }


@router.post("")
async def submit_job(visit: AnyVisit) -> Response:
    """Whatever goes wrong, the text comes back."""
    text = (await visit.form(FORM_BYTES)).get("text", "").replace("\r\n", "\n")
    try:
        accepted = await visit.backend.call("POST", "/jobs", content=text.encode())
    except PageError as failure:
        if failure.status == HTTPStatus.UNAUTHORIZED:
            failure.message = _(SESSION_ENDED)
        choices = Choices()
        with suppress(PageError):
            choices = await choices_of(visit)
        return await _page(visit, text, choices, failure=failure)
    path = job_path(f"{accepted['username']}~{accepted['name']}")
    if not accepted["warnings"]:
        return redirect(path)
    await visit.identify()
    warnings = [problem_from_json(warning) for warning in accepted["warnings"]]
    return visit.page("submit/submitted.html", name=accepted["name"], path=path, warnings=warnings)


async def _page(
    visit: Visit, text: str, choices: Choices, starter: str = "", failure: PageError | None = None
) -> Response:
    starters = [
        (_(label), link("/submit", template=name), name == starter)
        for name, (_file, label) in STARTERS.items()
    ]
    starters.append((_("An earlier job"), "/jobs", not starter and not failure))
    is_readable = visit.account or len(text) <= SMALL_FILE_BYTES
    values = await _values(text, choices) if is_readable else {"draft": Draft(text, None, (), ())}
    values |= {"choices": choices, "starters": starters, "max_bytes": MAX_FILE_BYTES}
    return visit.page("submit/page.html", failure, **values)


async def _values(text: str, choices: Choices) -> dict[str, Any]:
    draft = await run_in_threadpool(Draft.of, text)
    return {"draft": draft, "choices": choices, "most_roles": MOST_ROLES}
