"""Workloads, containers, images and events."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from pai_platform.dashboard.cluster import newest_first
from pai_platform.dashboard.images import list_images
from pai_platform.dashboard.listing import Wish, Wished
from pai_platform.dashboard.visit import Admin

router = APIRouter()


class EventWish(Wish):
    show: str = ""


@router.get("/workloads")
async def list_workloads(visit: Admin, wish: Wished) -> Response:
    rows = [each for each in visit.cluster.workloads if wish.takes(each.namespace)]
    rows.sort(key=lambda each: (each.health.rank, each.namespace, each.name))
    values = wish.page_of(rows, lambda each: " ".join((each.kind, each.name, *each.images)))
    return visit.page("dashboard/workloads.html", **values)


@router.get("/containers")
async def list_containers(visit: Admin, wish: Wished) -> Response:
    pods = (pod for pod in visit.cluster.pods if wish.takes(pod.namespace))
    rows = [(pod, container) for pod in pods for container in pod.containers]
    rows.sort(key=lambda row: (row[1].health.rank, row[0].namespace, row[0].name))
    values = wish.page_of(
        rows,
        lambda row: f"{row[0].name} {row[0].node} {row[1].name} {row[1].image} {row[1].status}",
    )
    return visit.page("dashboard/containers.html", **values)


@router.get("/images")
async def show_images(visit: Admin, wish: Wished) -> Response:
    pods = (pod for pod in visit.cluster.pods if wish.takes(pod.namespace))
    images = list_images(visit.cluster.nodes, pods)
    rows = [image for image in images if image.pods or not wish.namespace]
    return visit.page("dashboard/images.html", **wish.page_of(rows, lambda image: image.name))


@router.get("/events")
async def list_events(visit: Admin, wish: Annotated[EventWish, Query()]) -> Response:
    events = (each for each in visit.cluster.events if wish.takes(each.namespace))
    rows = sorted((e for e in events if e.is_warning or wish.show != "warnings"), key=newest_first)
    values = wish.page_of(
        rows, lambda each: f"{each.kind} {each.name} {each.reason} {each.message}"
    )
    return visit.page("dashboard/events.html", **values)
