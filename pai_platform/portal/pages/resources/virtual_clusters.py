"""The teams that share the pools."""

from collections.abc import Mapping

from fastapi import APIRouter, Response

from pai_platform.portal.failures import PageError
from pai_platform.portal.i18n import _
from pai_platform.portal.lists import PageNumber
from pai_platform.portal.pages.accounts.members import Members
from pai_platform.portal.rendering import path_to
from pai_platform.portal.visit import Admin, Reader, Visit

router = APIRouter()

ALL = "/virtual-clusters"
BLANK = {"name": "", "capacity": "0", "maxCapacity": "100", "pool": "default", "description": ""}


@router.get(ALL)
async def list_clusters(visit: Reader) -> Response:
    clusters = await visit.backend.call("GET", ALL)
    return visit.page("resources/virtual_clusters.html", clusters=clusters)


@router.get("/new-virtual-cluster")
async def ask_for_cluster(visit: Admin) -> Response:
    return await _form(visit, BLANK, is_new=True)


@router.post("/new-virtual-cluster")
async def add_cluster(visit: Admin) -> Response:
    return await _store(visit, (await visit.form()).get("name", "").strip(), is_new=True)


@router.get(ALL + "/{name}")
async def show_cluster(visit: Reader, name: str, page: PageNumber = 1) -> Response:
    cluster = await visit.backend.call("GET", path_to(ALL, name))
    members = None
    if visit.is_admin:
        members = await Members.of(visit, name, page, lambda user: name in user["virtualCluster"])
    return visit.page("resources/virtual_cluster.html", name=name, cluster=cluster, members=members)


@router.get(ALL + "/{name}/edit")
async def ask_for_changes(visit: Admin, name: str) -> Response:
    cluster = await visit.backend.call("GET", path_to(ALL, name))
    stored = {"name": name, "capacity": cluster["askedCapacity"]}
    return await _form(visit, cluster | stored, is_new=False)


@router.post(ALL + "/{name}/edit")
async def change_cluster(visit: Admin, name: str) -> Response:
    return await _store(visit, name, is_new=False)


@router.post(ALL + "/{name}/status")
async def set_status(visit: Admin, name: str) -> Response:
    status = (await visit.form()).get("status")
    await visit.backend.call("PUT", f"{path_to(ALL, name)}/status", json={"vcStatus": status})
    if status == "stopped":
        return visit.done(path_to(ALL, name), _("%(name)s takes no new jobs.", name=name))
    return visit.done(path_to(ALL, name), _("%(name)s takes jobs again.", name=name))


@router.post(ALL + "/{name}/remove")
async def remove_cluster(visit: Admin, name: str) -> Response:
    await visit.backend.call("DELETE", path_to(ALL, name))
    return visit.done(ALL, _("%(name)s is removed.", name=name))


async def _store(visit: Visit, name: str, *, is_new: bool) -> Response:
    form = BLANK | await visit.form() | {"name": name}
    share = {
        "vcCapacity": form["capacity"],
        "vcMaxCapacity": form["maxCapacity"],
        "pool": form["pool"],
        "description": form["description"].strip(),
    }
    only_if = {"If-None-Match" if is_new else "If-Match": "*"}
    try:
        await visit.backend.call("PUT", path_to(ALL, name), json=share, headers=only_if)
    except PageError as failure:
        return await _form(visit, form, failure, is_new=is_new)
    return visit.done(path_to(ALL, name), _("%(name)s is saved.", name=name))


async def _form(
    visit: Visit, form: Mapping[str, object], failure: PageError | None = None, *, is_new: bool
) -> Response:
    pools = [pool["name"] for pool in await visit.backend.call("GET", "/pools")]
    template = "resources/virtual_cluster_form.html"
    return visit.page(template, failure, form=form, pools=pools, is_new=is_new)
