"""Adding everyone in a CSV file: a preview, and then all of them or nobody.

The portal stores nothing, so the preview's form carries the people, with their passwords.
"""

from base64 import b64encode
from dataclasses import replace
from http import HTTPStatus

from fastapi import APIRouter, Response
from fastapi.concurrency import run_in_threadpool
from pydantic import BaseModel, Field, ValidationError
from starlette.datastructures import FormData, UploadFile

from pai_client.accounts import import_request, placed
from pai_client.transport import UNHURRIED
from pai_formats.problems import PaiError
from pai_formats.rosters import MAX_USERS, Person, make_up_password, parse_roster
from pai_formats.tables import csv_text
from pai_platform.portal.failures import PageError
from pai_platform.portal.i18n import _
from pai_platform.portal.lists import BYTE_ORDER_MARK
from pai_platform.portal.visit import Admin, Visit

router = APIRouter()

MAX_FILE_BYTES = 1_000_000
MAX_PLAN_BYTES = 5_000_000
ENCODINGS = {
    "cp1252": "Windows-1252",
    "cp1250": "Windows-1250",
    "cp1251": "Windows-1251",
    "gbk": "GBK",
    "cp950": "Big5",
    "cp932": "Shift JIS",
    "cp949": "EUC-KR",
}


class Plan(BaseModel):
    people: list[Person] = Field(min_length=1, max_length=MAX_USERS)
    made_up: set[str]
    """Whose passwords the file left empty."""
    ignored_columns: list[str]

    @property
    def handout(self) -> str:
        """An address that holds the file itself, so that no server has to."""
        rows = [
            (p.username, p.password, p.email) for p in self.people if p.username in self.made_up
        ]
        text = BYTE_ORDER_MARK + csv_text([("username", "password", "email"), *rows])
        return f"data:text/csv;base64,{b64encode(text.encode()).decode()}"


@router.get("/import-users")
async def ask_for_file(visit: Admin) -> Response:
    return await _upload_page(visit, FormData())


@router.post("/import-users")
async def preview(visit: Admin) -> Response:
    if not 0 < int(visit.request.headers.get("content-length", 0)) <= MAX_FILE_BYTES:
        too_large = PageError(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, _("The file is over 1 MB."))
        return await _upload_page(visit, FormData(), too_large)
    async with visit.request.form(max_files=1, max_fields=10) as form:
        try:
            plan = await _plan(form)
            await _send(visit, plan, dry_run=True)
        except PageError as failure:
            return await _upload_page(visit, form, failure)
    return visit.page("accounts/import_preview.html", plan=plan, is_done=False)


@router.post("/import-users/confirm")
async def import_users(visit: Admin) -> Response:
    try:
        plan = Plan.model_validate_json((await visit.form(MAX_PLAN_BYTES)).get("plan", ""))
    except ValidationError:
        raise PageError(HTTPStatus.BAD_REQUEST, _("Choose a CSV file.")) from None
    try:
        await _send(visit, plan, dry_run=False)
    except PageError as failure:
        # With the passwords still at hand: after a second click, the first has added everyone.
        return visit.page("accounts/import_preview.html", failure, plan=plan, is_done=False)
    return visit.page("accounts/import_preview.html", plan=plan, is_done=True)


async def _plan(form: FormData) -> Plan:
    file, encoding, group = form.get("file"), str(form.get("encoding")), form.get("group")
    if not isinstance(file, UploadFile):
        raise PageError(HTTPStatus.BAD_REQUEST, _("Choose a CSV file."))
    try:
        chosen = encoding if encoding in ENCODINGS else None
        roster = await run_in_threadpool(parse_roster, await file.read(), "file", chosen)
    except PaiError as error:
        raise PageError(HTTPStatus.BAD_REQUEST, "", problems=error.problems) from None
    more = (str(group),) if group else ()
    return Plan(
        people=[
            replace(each, password=each.password or make_up_password(), groups=each.groups + more)
            for each in roster.people
        ],
        made_up={each.username for each in roster.people if not each.password},
        ignored_columns=roster.ignored_columns,
    )


async def _send(visit: Visit, plan: Plan, *, dry_run: bool) -> None:
    request = import_request(plan.people, dry_run=dry_run)
    try:
        await visit.backend.call("POST", "/users/import", json=request, timeout=UNHURRIED)
    except PageError as failure:
        failure.problems = placed(failure.problems, plan.people)
        raise


async def _upload_page(visit: Visit, form: FormData, failure: PageError | None = None) -> Response:
    groups = [group["groupname"] for group in await visit.backend.call("GET", "/groups")]
    template = "accounts/import.html"
    return visit.page(template, failure, form=form, groups=groups, encodings=ENCODINGS)
