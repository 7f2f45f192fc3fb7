"""Nodes, and taking one out of use."""

from collections import Counter
from http import HTTPStatus

from fastapi import APIRouter, Response

from pai_formats.dashboard import PREFIX
from pai_platform.dashboard import changes
from pai_platform.dashboard.cluster import newest_first
from pai_platform.dashboard.kubernetes import path_of
from pai_platform.dashboard.listing import Wished
from pai_platform.dashboard.manifests import read_node
from pai_platform.dashboard.pages.pods import text_of_pod, troubled_first
from pai_platform.dashboard.visit import Admin
from pai_platform.portal.failures import PageError
from pai_platform.portal.i18n import _, ngettext

router = APIRouter(prefix="/nodes")


@router.get("")
async def list_nodes(visit: Admin, wish: Wished) -> Response:
    nodes = sorted(visit.cluster.nodes, key=lambda node: (node.health.rank, node.name))
    return visit.page(
        "dashboard/nodes.html",
        requests=visit.cluster.requests(),
        pod_counts=Counter(pod.node for pod in visit.cluster.pods if not pod.is_over),
        **wish.page_of(nodes, lambda node: f"{node.name} {node.address} {node.version}"),
    )


@router.get("/{name}")
async def show_node(visit: Admin, name: str, wish: Wished) -> Response:
    manifest = await visit.kubernetes.call("GET", path_of("nodes", name))
    pods = sorted((pod for pod in visit.cluster.pods if pod.node == name), key=troubled_first)
    events = (each for each in visit.cluster.events if (each.kind, each.name) == ("Node", name))
    return visit.page(
        "dashboard/node.html",
        node=read_node(manifest),
        system=manifest["status"].get("nodeInfo", {}),
        labels=manifest["metadata"].get("labels", {}),
        taints=[f"{each['key']}:{each['effect']}" for each in manifest["spec"].get("taints", ())],
        asked=visit.cluster.requests()[name],
        leaving=changes.to_evict(pods),
        events=sorted(events, key=newest_first),
        **wish.page_of(pods, text_of_pod),
    )


@router.post("/{name}/cordon")
async def cordon_node(visit: Admin, name: str) -> Response:
    with visit.recording("cordon_node", name):
        await changes.cordon(visit.kubernetes, name)
    return visit.done(f"{PREFIX}/nodes/{name}", _("%(name)s takes no new pods.", name=name))


@router.post("/{name}/uncordon")
async def uncordon_node(visit: Admin, name: str) -> Response:
    with visit.recording("uncordon_node", name):
        await changes.uncordon(visit.kubernetes, name)
    return visit.done(f"{PREFIX}/nodes/{name}", _("%(name)s takes new pods again.", name=name))


@router.post("/{name}/drain")
async def drain_node(visit: Admin, name: str) -> Response:
    with visit.recording("drain_node", name) as entry:
        drained = await changes.drain(visit.kubernetes, name, visit.settings.job_namespace)
        entry.detail = f"{drained.evicted} evicted, {len(drained.refusals)} stayed"
        entry.outcome = "failed" if drained.refusals else "done"
    notice = ngettext(
        "%(name)s is cordoned, and %(num)s pod is told to leave.",
        "%(name)s is cordoned, and %(num)s pods are told to leave.",
        drained.evicted,
        name=name,
    )
    if drained.refusals:
        stay = _("These stay: %(pods)s", pods=" ".join(drained.refusals[:5]))
        raise PageError(HTTPStatus.CONFLICT, f"{notice} {stay}")
    return visit.done(f"{PREFIX}/nodes/{name}", notice)
