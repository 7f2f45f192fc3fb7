"""Pods, with those that are stuck on an image first. One pod, its log, and deleting it."""

from collections.abc import Iterator
from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import Field

from pai_formats.dashboard import PREFIX
from pai_formats.health import diagnosis
from pai_formats.health.objects import Manifest
from pai_platform.dashboard import changes
from pai_platform.dashboard.cluster import newest_first
from pai_platform.dashboard.images import full_name
from pai_platform.dashboard.kubernetes import path_of
from pai_platform.dashboard.listing import Wish
from pai_platform.dashboard.manifests import amounts, read_pod
from pai_platform.dashboard.views import Pod
from pai_platform.dashboard.visit import Admin
from pai_platform.portal.i18n import _
from pai_platform.portal.rendering import link
from pai_platform.portal.streams import FOLLOWING, attachment, relay

FOLLOWED_LINES = 2000
SOURCES = {
    "secretKeyRef": "Secret",
    "secretRef": "Secret",
    "configMapKeyRef": "ConfigMap",
    "configMapRef": "ConfigMap",
}

router = APIRouter(prefix="/pods")


class PodWish(Wish):
    service: str = Field("", max_length=63)


@router.get("")
async def list_pods(visit: Admin, wish: Annotated[PodWish, Query()]) -> Response:
    pods = sorted(visit.cluster.pods, key=troubled_first)
    wanted = [p for p in pods if wish.takes(p.namespace) and wish.service in ("", p.service)]
    # Of every namespace: OpenPAI's guides look in `default`, where this platform has nothing.
    stuck = wish.matching((pod for pod in pods if pod.is_stuck_on_image), text_of_pod)
    stuck.sort(key=lambda pod: not wish.takes(pod.namespace))
    return visit.page("dashboard/pods.html", stuck=stuck, **wish.page_of(wanted, text_of_pod))


@router.get("/{namespace}/{name}")
async def show_pod(
    visit: Admin, namespace: str, name: str, container: str = "", previous: bool = False
) -> Response:
    manifest = await visit.kubernetes.call("GET", path_of("pods", name, namespace))
    pod, spec = read_pod(manifest, visit.settings.job_namespace), manifest["spec"]
    events = sorted((e for e in visit.cluster.events if e.uid == pod.uid), key=newest_first)
    told = [{"reason": event.reason, "message": event.message} for event in reversed(events)]
    is_pending = manifest["status"].get("phase") == "Pending"
    specs = [*spec.get("initContainers", ()), *spec["containers"]]
    worst = min(pod.containers, key=lambda each: (not each.has_log, each.health.rank))
    return visit.page(
        "dashboard/pod.html",
        pod=pod,
        fault=pod.fault or (diagnosis.event_fault(manifest, told) if is_pending else None),
        address=manifest["status"].get("podIP", ""),
        labels=manifest["metadata"].get("labels", {}),
        limits={s["name"]: amounts(s.get("resources", {}).get("limits", {})) for s in specs},
        variables={each["name"]: list(_variables(each)) for each in specs},
        events=events,
        shown=next((each for each in pod.containers if each.name == container), worst),
        previous=previous,
    )


@router.get("/{namespace}/{name}/log")
async def read_log(
    visit: Admin,
    namespace: str,
    name: str,
    container: str = "",
    previous: bool = False,
    follow: bool = False,
) -> Response:
    query: dict[str, object] = {"container": container, "previous": previous}
    if follow:
        query |= {"follow": True, "tailLines": FOLLOWED_LINES}
    path = f"{path_of('pods', name, namespace)}/log"
    answer = await visit.kubernetes.send("GET", path, params=query, stream=True, timeout=FOLLOWING)
    return relay(answer, "text/plain", attachment(f"{name}.log"))


@router.post("/{namespace}/{name}/delete")
async def delete_pod(visit: Admin, namespace: str, name: str) -> Response:
    form = await visit.form()
    with visit.recording("delete_pod", f"{namespace}/{name}"):
        manifest = await visit.kubernetes.call("GET", path_of("pods", name, namespace))
        pod = read_pod(manifest, visit.settings.job_namespace)
        await changes.delete_pod(visit.kubernetes, pod, form.get("uid", ""))
    after = visit.own_page(form.get("next", ""), link(f"{PREFIX}/pods", namespace=namespace))
    return visit.done(after, _("%(name)s is being deleted.", name=name))


def troubled_first(pod: Pod) -> tuple[bool, int, str, str]:
    return not pod.is_stuck_on_image, pod.health.rank, pod.namespace, pod.name


def text_of_pod(pod: Pod) -> str:
    images = (f"{each.image} {full_name(each.image)}" for each in pod.containers)
    return " ".join((pod.name, pod.node, pod.status, pod.job, *images))


def _variables(container: Manifest) -> Iterator[str]:
    """Each one's name and where it comes from. No name proves its value harmless."""
    for group in container.get("envFrom", ()):
        yield f"{group.get('prefix', '')}*{_source(group)}"
    for variable in container.get("env", ()):
        yield variable["name"] + _source(variable.get("valueFrom", {}))


def _source(reference: Manifest) -> str:
    named = (
        f" ({kind} {reference[key]['name']})" for key, kind in SOURCES.items() if key in reference
    )
    return next(named, "")
