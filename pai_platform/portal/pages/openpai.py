"""OpenPAI's page addresses, which live on in bookmarks and in its clients' output."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from pai_platform.portal.rendering import job_path, link
from pai_platform.portal.visit import redirect

router = APIRouter()


@router.get("/index.html")
@router.get("/home.html")
@router.get("/job-list.html")
@router.get("/job-detail.html")
@router.get("/view.html")
async def find_jobs(
    username: str = "", name: Annotated[str, Query(alias="jobName")] = ""
) -> Response:
    if username and name:
        return redirect(job_path(f"{username}~{name}"))
    if "~" in name:
        return redirect(job_path(name))
    # The oldest addresses name no user, so the job has to be looked for.
    return redirect(link("/jobs", search=name, user=username))


@router.get("/login.html")
async def find_login() -> Response:
    return redirect("/login")


@router.get("/submit.html")
@router.get("/submit_v1.html")
async def find_editor() -> Response:
    return redirect("/submit")
