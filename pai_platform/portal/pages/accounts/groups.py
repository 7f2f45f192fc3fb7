"""Groups, from which all rights come."""

import asyncio
from collections import Counter

from fastapi import APIRouter, Response

from pai_platform.portal.backend import Json
from pai_platform.portal.failures import PageError
from pai_platform.portal.i18n import _
from pai_platform.portal.lists import PageNumber
from pai_platform.portal.pages.accounts.members import Members
from pai_platform.portal.rendering import path_to
from pai_platform.portal.visit import Admin, Visit

router = APIRouter()


ADMIN_GROUP = "admingroup"
BLANK: Json = {
    "groupname": "",
    "description": "",
    "externalName": "",
    "extension": {"acls": {"admin": False, "virtualClusters": []}},
}


@router.get("/groups")
async def list_groups(visit: Admin) -> Response:
    groups, users = await asyncio.gather(
        visit.backend.call("GET", "/groups"), visit.backend.call("GET", "/users")
    )
    sizes = Counter(group for user in users for group in user["grouplist"])
    return visit.page("accounts/groups.html", groups=groups, sizes=sizes)


@router.get("/new-group")
async def ask_for_group(visit: Admin) -> Response:
    return await _new_group_page(visit, BLANK)


@router.post("/new-group")
async def add_group(visit: Admin) -> Response:
    name = (await visit.form()).get("name", "").strip()
    group = await _as_filled_in(visit, BLANK | {"groupname": name})
    try:
        await visit.backend.call("POST", "/groups", json=group)
    except PageError as failure:
        return await _new_group_page(visit, group, failure)
    return visit.done(path_to("/groups", name), _("%(name)s is added.", name=name))


@router.get("/groups/{name}")
async def show_group(visit: Admin, name: str, page: PageNumber = 1) -> Response:
    group, clusters, members = await asyncio.gather(
        visit.backend.call("GET", path_to("/groups", name)),
        visit.backend.call("GET", "/virtual-clusters"),
        Members.of(visit, name, page, lambda user: name in user["grouplist"]),
    )
    return visit.page(
        "accounts/group.html",
        group=group,
        clusters=clusters,
        members=members,
        is_built_in=name in (ADMIN_GROUP, "default", *clusters),
    )


@router.post("/groups/{name}")
async def change_group(visit: Admin, name: str) -> Response:
    path = path_to("/groups", name)
    group = await _as_filled_in(visit, await visit.backend.call("GET", path))
    await visit.backend.call("PUT", "/groups", json={"data": group})
    return visit.done(path, _("%(name)s is saved.", name=name))


@router.post("/groups/{name}/remove")
async def remove_group(visit: Admin, name: str) -> Response:
    await visit.backend.call("DELETE", path_to("/groups", name))
    return visit.done("/groups", _("%(name)s is removed.", name=name))


@router.post("/groups/{name}/join")
async def add_member(visit: Admin, name: str) -> Response:
    user, back = await _change_membership(visit, "PUT", name)
    return visit.done(back, _("%(user)s is now in %(group)s.", user=user, group=name))


@router.post("/groups/{name}/leave")
async def remove_member(visit: Admin, name: str) -> Response:
    user, back = await _change_membership(visit, "DELETE", name)
    return visit.done(back, _("%(user)s is no longer in %(group)s.", user=user, group=name))


async def _change_membership(visit: Visit, method: str, group: str) -> tuple[str, str]:
    form = await visit.form()
    user = form.get("username", "").strip()
    await visit.backend.call(method, f"{path_to('/users', user)}/group", json={"groupname": group})
    return user, visit.own_page(form.get("back", ""), path_to("/groups", group))


async def _as_filled_in(visit: Visit, group: Json) -> Json:
    """A built-in group's form has no rights in it. What else the extension holds is kept."""
    form, extension = await visit.form(), group["extension"]
    if "rights" in form:
        rights = {"admin": "admin" in form, "virtualClusters": await visit.form_values("cluster")}
        extension = extension | {"acls": rights}
    words = {name: form.get(name, "").strip() for name in ("description", "externalName")}
    return group | words | {"extension": extension}


async def _new_group_page(visit: Visit, group: Json, failure: PageError | None = None) -> Response:
    clusters = await visit.backend.call("GET", "/virtual-clusters")
    return visit.page("accounts/new_group.html", failure, group=group, clusters=clusters)
