"""The map."""

from itertools import groupby
from typing import Annotated

from fastapi import APIRouter, Query, Response

from pai_platform.dashboard import topology
from pai_platform.dashboard.listing import Wish
from pai_platform.dashboard.topology import Part
from pai_platform.dashboard.visit import Admin

MOST_JOBS = 30

Text = Annotated[str, Query(max_length=500)]

router = APIRouter()


@router.get("/map")
async def show_map(visit: Admin, focus: Text = "", search: Text = "") -> Response:
    readings = await visit.readings.latest()
    services = topology.service_parts(await visit.services.read())
    cluster = visit.cluster
    machines = topology.machine_parts(cluster.nodes, cluster.requests(), readings, visit.settings)
    jobs = topology.job_parts(cluster.pods, machines, readings)

    parts = [*services, *machines, *jobs]
    chosen = next((part for part in parts if part.id == focus), None)
    neighbours = [part for part in parts if chosen and chosen.touches(part)]
    found = Wish(search=search).matching(parts, lambda part: f"{part.name} {part.pool}")
    # What is chosen or beside it must be among the jobs that there is room for.
    near = {focus, *(part.id for part in neighbours)}
    found_jobs = sorted(_of_kind("job", found), key=lambda job: job.id not in near)
    by_pool = sorted(_of_kind("machine", found), key=lambda machine: machine.pool)
    return visit.page(
        "dashboard/map.html",
        whole={"machines": machines, "services": services, "jobs": jobs},
        services=_of_kind("service", found),
        pools={pool: list(own) for pool, own in groupby(by_pool, lambda machine: machine.pool)},
        jobs=found_jobs[:MOST_JOBS],
        more_jobs=len(found_jobs[MOST_JOBS:]),
        chosen=chosen,
        neighbours=neighbours,
        readings=readings,
        stuck=sum(pod.is_stuck_on_image for pod in cluster.pods),
        focus=focus,
        search=search,
    )


def _of_kind(kind: str, parts: list[Part]) -> list[Part]:
    return [part for part in parts if part.kind == kind]
