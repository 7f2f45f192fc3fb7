"""The list of jobs, and stopping or deleting several at once."""

from http import HTTPStatus
from typing import Annotated, get_args

from fastapi import APIRouter, Query, Response

from pai_client.records import State, summary_from_json
from pai_platform.portal.failures import PageError
from pai_platform.portal.i18n import _, ngettext
from pai_platform.portal.rendering import PAGE_SIZE, Page, job_path, link
from pai_platform.portal.visit import Member, Reader, redirect

router = APIRouter(prefix="/jobs")

ORDERS = {
    "name": "jobName",
    "state": "state",
    "user": "username",
    "vc": "vc",
    "gpus": "totalGpuNumber",
    "submitted": "submissionTime",
}
NEWEST_FIRST = "-submitted"
MOST_AT_ONCE = 100
# These are about one job. Any other failure would meet the rest as well.
REFUSALS = (HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND, HTTPStatus.CONFLICT)


@router.get("")
async def list_jobs(
    visit: Reader,
    search: str = "",
    state: str = "",
    user: str = "",
    vc: str = "",
    order: Annotated[str, Query(pattern=f"^(-?({'|'.join(ORDERS)}))?$")] = "",
    number: Annotated[int, Query(alias="page", ge=1)] = 1,
) -> Response:
    filters = {"search": search, "state": state.upper(), "user": user, "vc": vc}
    query, order = filters | {"order": order}, order or NEWEST_FIRST
    wanted = {
        "keyword": search.strip(),
        "state": state,
        "username": user,
        "vc": vc,
        "order": f"{ORDERS[order.lstrip('-')]},{'DESC' if order.startswith('-') else 'ASC'}",
        "offset": (number - 1) * PAGE_SIZE,
        "limit": PAGE_SIZE,
        "withTotalCount": True,
    }
    found = await visit.backend.call("GET", "/jobs", params=wanted)
    page = Page(number, found["totalCount"])
    if page.number > page.last:
        return redirect(link("/jobs", **query, page=page.last))
    return visit.page(
        "job_list.html",
        jobs=[summary_from_json(job) for job in found["data"]],
        page=page,
        query=query,
        order=order,
        is_filtered=any(filters.values()),
        states=get_args(State),
    )


@router.post("")
async def change_jobs(visit: Member, after: Annotated[str, Query(alias="next")] = "") -> Response:
    """One job's refusal does not spare the others."""
    action = (await visit.form()).get("action")
    jobs = {job for job in await visit.form_values("job") if "~" in job}
    if action not in ("stop", "delete") or not 0 < len(jobs) <= MOST_AT_ONCE:
        message = _("Choose from 1 to %(most)s jobs, and what to do with them.", most=MOST_AT_ONCE)
        raise PageError(HTTPStatus.BAD_REQUEST, message)
    refusals = []
    for path in map(job_path, sorted(jobs)):
        try:
            if action == "stop":
                await visit.backend.call("PUT", f"{path}/executionType", json={"value": "STOP"})
            else:
                await visit.backend.call("DELETE", path)
        except PageError as failure:
            if failure.status not in REFUSALS:
                raise
            refusals.append(failure.message)
    notice = _outcome(action, len(jobs) - len(refusals), refusals)
    return visit.done(visit.own_page(after, "/jobs"), notice, is_partial=bool(refusals))


def _outcome(action: str, done: int, refusals: list[str]) -> str:
    sentences = []
    if done and action == "stop":
        sentences += [
            ngettext("%(num)s job is told to stop.", "%(num)s jobs are told to stop.", done)
        ]
    elif done:
        sentences += [ngettext("%(num)s job is deleted.", "%(num)s jobs are deleted.", done)]
    if count := len(refusals):
        left = ngettext("%(num)s is left as it was:", "%(num)s are left as they were:", count)
        sentences += [left, refusals[0]]
    return " ".join(sentences)
