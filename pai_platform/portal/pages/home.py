"""The first page: the visitor's jobs, what is free, their share and, for admins, the alerts."""

import asyncio
from datetime import UTC, datetime, timedelta
from typing import Any

from fastapi import APIRouter, Response

from pai_client.records import summary_from_json
from pai_platform.portal.visit import Admin, Member, Reader, Visit, redirect

router = APIRouter()

JOBS_SHOWN = 10
ALERTS_SHOWN = 3
USAGE_DAYS = 7


@router.get("/")
async def show_home(visit: Reader) -> Response:
    if not visit.username:
        return redirect("/jobs")
    since = datetime.now(UTC) - timedelta(days=USAGE_DAYS)
    running, waiting, ended, usage = await asyncio.gather(
        _own_jobs(visit, "RUNNING,STOPPING"),
        _own_jobs(visit, "WAITING"),
        _own_jobs(visit, "SUCCEEDED,FAILED,STOPPED", order="completionTime,DESC"),
        visit.backend.call("GET", "/usage", params={"since": since.isoformat()}),
    )
    return visit.page(
        "home/page.html",
        jobs=[summary_from_json(job) for job in _some_of(running, waiting, ended)],
        running=running["totalCount"],
        waiting=waiting["totalCount"],
        gpu_hours=sum(line["gpuHours"] for line in usage if line["name"] == visit.username),
        usage_days=USAGE_DAYS,
    )


@router.get("/home/resources")
async def show_resources(visit: Member) -> Response:
    """Apart from the page, as it takes a large cluster longer to count."""
    pools, clusters = await asyncio.gather(
        visit.backend.call("GET", "/pools"), visit.backend.call("GET", "/virtual-clusters")
    )
    own = set(visit.account["virtualCluster"])
    return visit.page(
        "home/resources.html",
        pools=[pool for pool in pools if own.intersection(pool["virtualClusters"] or own)],
        clusters={name: cluster for name, cluster in clusters.items() if name in own},
    )


@router.get("/home/alerts")
async def show_alerts(visit: Admin) -> Response:
    alerts = await visit.backend.call("GET", "/alerts")
    return visit.page("home/alerts.html", alerts=alerts[:ALERTS_SHOWN], total=len(alerts))


async def _own_jobs(visit: Visit, states: str, order: str = "") -> Any:
    wanted = {"username": visit.username, "state": states, "order": order, "limit": JOBS_SHOWN}
    return await visit.backend.call("GET", "/jobs", params=wanted | {"withTotalCount": True})


def _some_of(*lists: Any) -> list[Any]:
    """The longest gives way, so that many running jobs do not hide the one that failed."""
    kinds = [list(found["data"]) for found in lists]
    while sum(map(len, kinds)) > JOBS_SHOWN:
        max(reversed(kinds), key=len).pop()
    return [job for kind in kinds for job in kind]
