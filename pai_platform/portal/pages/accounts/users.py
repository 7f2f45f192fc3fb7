"""Finding, adding, changing and removing users."""

import asyncio
from http import HTTPStatus

from fastapi import APIRouter, Response

from pai_client.transport import UNHURRIED
from pai_formats.rosters import make_up_password
from pai_platform.portal.backend import Json
from pai_platform.portal.failures import PageError
from pai_platform.portal.i18n import _
from pai_platform.portal.lists import PageNumber, csv_file, given, past_the_end
from pai_platform.portal.rendering import Page, path_to
from pai_platform.portal.visit import Admin, Visit

router = APIRouter()


BLANK: Json = {"username": "", "email": "", "admin": False, "virtualCluster": []}
GIB = 2**30


@router.get("/users")
async def list_users(
    visit: Admin, search: str = "", group: str = "", page: PageNumber = 1
) -> Response:
    users, groups = await asyncio.gather(
        _find(visit, search, group), visit.backend.call("GET", "/groups")
    )
    query, shown = given(search=search, group=group), Page(page, len(users))
    return past_the_end(shown, "/users", query) or visit.page(
        "accounts/users.html",
        users=users[shown.start : shown.end],
        groups=[each["groupname"] for each in groups],
        page=shown,
        query=query,
    )


@router.get("/users.csv")
async def export_users(visit: Admin, search: str = "", group: str = "") -> Response:
    """As an import reads it."""
    rows = (
        (each["username"], each["email"], " ".join(each["grouplist"]), *_flags(each))
        for each in await _find(visit, search, group)
    )
    return csv_file("users.csv", [("username", "email", "groups", "admin", "disabled"), *rows])


@router.get("/new-user")
async def ask_for_user(visit: Admin) -> Response:
    return await _new_user_page(visit, BLANK)


@router.post("/new-user")
async def add_user(visit: Admin) -> Response:
    form = await visit.form()
    name, password = form.get("username", "").strip(), form.get("password") or make_up_password()
    user = {
        "username": name,
        "email": form.get("email", "").strip(),
        "admin": "admin" in form,
        "virtualCluster": await visit.form_values("cluster"),
    }
    try:
        await visit.backend.call("POST", "/users", json=user | {"password": password})
    except PageError as failure:
        return await _new_user_page(visit, user, failure)
    return await _hand_over(visit, name, password, _("%(name)s is added.", name=name))


@router.get("/users/{name}")
async def show_user(visit: Admin, name: str) -> Response:
    path = path_to("/users", name)
    user, quota, groups = await asyncio.gather(
        *(visit.backend.call("GET", each) for each in (path, f"{path}/quota", "/groups"))
    )
    return visit.page("accounts/user.html", user=user, quota=quota, groups=groups)


@router.post("/users/{name}/email")
async def set_email(visit: Admin, name: str) -> Response:
    email = (await visit.form()).get("email", "").strip()
    await visit.backend.call("PUT", "/users", json={"data": {"username": name, "email": email}})
    return _saved(visit, name)


@router.post("/users/{name}/groups")
async def set_groups(visit: Admin, name: str) -> Response:
    groups = {"grouplist": await visit.form_values("group")}
    await visit.backend.call("PUT", f"{path_to('/users', name)}/grouplist", json=groups)
    return _saved(visit, name)


@router.post("/users/{name}/quota")
async def set_quota(visit: Admin, name: str) -> Response:
    typed = (await visit.form()).get("gib")
    try:
        quota = {"quotaBytes": None if typed is None else round(float(typed) * GIB)}
    except (ValueError, OverflowError):
        raise PageError(HTTPStatus.BAD_REQUEST, _("Give the quota as a number.")) from None
    await visit.backend.call("PUT", f"{path_to('/users', name)}/quota", json=quota)
    return _saved(visit, name)


@router.post("/users/{name}/password")
async def reset_password(visit: Admin, name: str) -> Response:
    password = (await visit.form()).get("password") or make_up_password()
    change = {"username": name, "password": password}
    await visit.backend.call("PUT", "/users", json={"data": change})
    return await _hand_over(visit, name, password, _("%(name)s has a new password.", name=name))


@router.post("/users/{name}/status")
async def set_status(visit: Admin, name: str) -> Response:
    path, is_disabled = path_to("/users", name), "disabled" in await visit.form()
    await visit.backend.call("PUT", f"{path}/status", json={"disabled": is_disabled})
    if is_disabled:
        return visit.done(path, _("%(name)s is disabled.", name=name))
    return visit.done(path, _("%(name)s can sign in again.", name=name))


@router.get("/users/{name}/remove")
async def foresee_removal(visit: Admin, name: str) -> Response:
    left = await visit.backend.call("GET", f"{path_to('/users', name)}/removal")
    return visit.page("accounts/remove_user.html", name=name, left=left)


@router.post("/users/{name}/remove")
async def remove_user(visit: Admin, name: str) -> Response:
    erase = {"eraseFiles": "erase" in await visit.form()}
    await visit.backend.call("DELETE", path_to("/users", name), params=erase, timeout=UNHURRIED)
    return visit.done("/users", _("%(name)s is removed.", name=name))


async def _find(visit: Visit, search: str, group: str) -> list[Json]:
    return [
        user
        for user in await visit.backend.call("GET", "/users")
        if search.strip().lower() in f"{user['username']}\n{user['email']}".lower()
        and group in ("", *user["grouplist"])
    ]


def _flags(user: Json) -> list[str]:
    return ["yes" if user[flag] else "no" for flag in ("admin", "disabled")]


async def _new_user_page(visit: Visit, user: Json, failure: PageError | None = None) -> Response:
    clusters = await visit.backend.call("GET", "/virtual-clusters")
    return visit.page("accounts/new_user.html", failure, user=user, clusters=clusters)


async def _hand_over(visit: Visit, name: str, password: str, notice: str) -> Response:
    """A made-up password is in this one answer, and never in an address or a cookie."""
    if "password" in await visit.form():
        return visit.done(path_to("/users", name), notice)
    return visit.page("accounts/password.html", name=name, password=password, notice=notice)


def _saved(visit: Visit, name: str) -> Response:
    return visit.done(path_to("/users", name), _("%(name)s is saved.", name=name))
