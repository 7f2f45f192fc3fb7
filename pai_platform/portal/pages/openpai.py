"""OpenPAI's page addresses, which live on in bookmarks and in its clients' output."""

from http import HTTPStatus

from fastapi import APIRouter, HTTPException, Request, Response

from pai_formats.dashboard import PREFIX as DASHBOARD
from pai_platform.portal.rendering import job_path, link
from pai_platform.portal.visit import redirect

router = APIRouter()

SUCCESSORS = {
    "index": "/",
    "home": "/",
    "login": "/login",
    "register": "/new-user",
    "batch-register": "/import-users",
    "user-view": "/users",
    "change-password": "/profile",
    "user-profile": "/profile",
    "virtual-clusters": "/virtual-clusters",
    "dashboard": "/cluster",
    "cluster-view/hardware": "/cluster",
    "cluster-view/services": f"{DASHBOARD}/services",
    "cluster-view/k8s": f"{DASHBOARD}/",
    "docs": "/install",
}
EDITORS = ("submit", "submit_v1", "submit_demo")
JOB_TABS = {
    "view": "",
    "job-list": "",
    "job-detail": "",
    "job-event": "/timeline",
    "task-attempt": "/timeline",
    "job-transfer": "/file",
}


@router.get("/{page}.html")
async def find_page(request: Request, page: str) -> Response:
    # Its pages differ in how they spell these.
    query = {name.lower(): value for name, value in request.query_params.items()}
    user, name = query.get("username") or query.get("user", ""), query.get("jobname", "")
    job = f"{user}~{name}" if user and name else name if "~" in name else ""
    if page in EDITORS:
        return redirect(link("/submit", clone=job))
    if page in JOB_TABS and job:
        return redirect(job_path(job) + JOB_TABS[page])
    if page in JOB_TABS:
        # The oldest addresses name no user, so the job has to be looked for.
        return redirect(link("/jobs", search=name, user=user, vc=query.get("vcname")))
    if page not in SUCCESSORS:
        raise HTTPException(HTTPStatus.NOT_FOUND)
    return redirect(SUCCESSORS[page])


@router.get("/cluster-view/{page}.html")
async def find_cluster_page(request: Request, page: str) -> Response:
    return await find_page(request, f"cluster-view/{page}")


@router.get("/cluster-view/hardware/detail.html")
async def find_machine(instance: str = "") -> Response:
    return redirect(link("/cluster", search=instance.partition(":")[0]))
