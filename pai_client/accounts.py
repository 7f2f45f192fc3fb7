"""Users, groups and virtual clusters, as the `pai` command manages them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from pai_client.transport import UNHURRIED, RefusedError, Transport
from pai_formats.problems import PaiError, Problem

if TYPE_CHECKING:
    from pai_formats.rosters import Person


@dataclass(frozen=True)
class User:
    name: str
    email: str
    is_admin: bool
    is_disabled: bool
    groups: list[str]
    virtual_clusters: list[str]


@dataclass(frozen=True)
class Removal:
    unfinished_jobs: int
    used_bytes: int
    home: str


@dataclass(frozen=True)
class Quota:
    used_bytes: int
    quota_bytes: int


@dataclass(frozen=True)
class Group:
    name: str
    description: str
    grants_admin: bool
    virtual_clusters: list[str]


@dataclass(frozen=True)
class VirtualCluster:
    """Capacities are percentages of the pool."""

    name: str
    description: str
    pool: str
    capacity: float
    max_capacity: float
    used_capacity: float
    job_count: int
    is_configured: bool
    is_disabled: bool


class Accounts:
    def __init__(self, transport: Transport) -> None:
        self._call = transport.json

    def users(self) -> list[User]:
        return [_user(found) for found in self._call("GET", "/users")]

    def user(self, name: str) -> User:
        return _user(self._call("GET", _path("users", name)))

    def add_users(self, people: Sequence["Person"], *, dry_run: bool = False) -> None:
        """All or nobody. A problem is placed where its person was listed."""
        body = import_request(people, dry_run=dry_run)
        try:
            self._call("POST", "/users/import", json=body, timeout=UNHURRIED)
        except RefusedError as error:
            raise RefusedError(error.code, *placed(error.problems, people)) from None

    def set_password(self, name: str, password: str) -> None:
        self._call("PUT", "/users", json={"data": {"username": name, "password": password}})

    def change_own_password(self, name: str, old: str, new: str) -> None:
        data = {"username": name, "oldPassword": old, "newPassword": new}
        self._call("PUT", "/users/me", json={"data": data})

    def set_disabled(self, name: str, is_disabled: bool) -> None:
        self._call("PUT", f"{_path('users', name)}/status", json={"disabled": is_disabled})

    def foresee_removal(self, name: str) -> Removal:
        found = self._call("GET", f"{_path('users', name)}/removal")
        return Removal(found["unfinishedJobs"], found["usedBytes"], found["home"])

    def remove_user(self, name: str, *, erase_files: bool) -> None:
        query = {"eraseFiles": erase_files}
        self._call("DELETE", _path("users", name), params=query, timeout=UNHURRIED)

    def quota(self, name: str) -> Quota:
        found = self._call("GET", f"{_path('users', name)}/quota")
        return Quota(found["usedBytes"], found["quotaBytes"])

    def set_quota(self, name: str, size: int | None) -> None:
        self._call("PUT", f"{_path('users', name)}/quota", json={"quotaBytes": size})

    def groups(self) -> list[Group]:
        return [_group(found) for found in self._call("GET", "/groups")]

    def members(self, group: str) -> list[str]:
        return [m["username"] for m in self._call("GET", f"{_path('groups', group)}/userlist")]

    def add_group(self, group: Group) -> None:
        rights = {"admin": group.grants_admin, "virtualClusters": group.virtual_clusters}
        body = {"groupname": group.name, "description": group.description}
        self._call("POST", "/groups", json=body | {"extension": {"acls": rights}})

    def remove_group(self, name: str) -> None:
        self._call("DELETE", _path("groups", name))

    def set_membership(self, name: str, group: str, *, is_member: bool) -> None:
        method = "PUT" if is_member else "DELETE"
        self._call(method, f"{_path('users', name)}/group", json={"groupname": group})

    def virtual_clusters(self) -> list[VirtualCluster]:
        found = self._call("GET", "/virtual-clusters")
        return [_virtual_cluster(name, fields) for name, fields in found.items()]

    def put_virtual_cluster(self, name: str, share: dict[str, Any], *, is_new: bool) -> None:
        """`share` has the API's keys."""
        condition = {"If-None-Match" if is_new else "If-Match": "*"}
        self._call("PUT", _path("virtual-clusters", name), json=share, headers=condition)

    def set_virtual_cluster_disabled(self, name: str, is_disabled: bool) -> None:
        status = {"vcStatus": "stopped" if is_disabled else "running"}
        self._call("PUT", f"{_path('virtual-clusters', name)}/status", json=status)

    def remove_virtual_cluster(self, name: str) -> str:
        """Returns what the server says of it."""
        return str(self._call("DELETE", _path("virtual-clusters", name))["message"])


def check_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w.@-]{0,63}", name, re.ASCII):
        fix = "A name has up to 64 of A-Z, a-z, 0-9 and `_.@-`, and starts with none of `.@-`."
        raise PaiError(Problem(f"{name[:80]!r} is not a name.", fix))
    return name


def import_request(people: Sequence["Person"], *, dry_run: bool) -> dict[str, object]:
    users = [
        {
            "username": person.username,
            "password": person.password,
            "email": person.email,
            "admin": person.is_admin,
            "grouplist": person.groups,
            "virtualCluster": person.virtual_clusters,
        }
        for person in people
    ]
    return {"users": users, "dryRun": dry_run}


def placed(problems: Sequence[Problem], people: Sequence["Person"]) -> list[Problem]:
    """The server names a person by their index, and the admin needs their line."""
    return [replace(p, where=p.where and people[int(p.where)].where) for p in problems]


def _path(kind: str, name: str) -> str:
    return f"/{kind}/{quote(check_name(name))}"


def _user(found: dict[str, Any]) -> User:
    keys = ("username", "email", "admin", "disabled", "grouplist", "virtualCluster")
    return User(*(found[key] for key in keys))


def _group(found: dict[str, Any]) -> Group:
    acls = found["extension"]["acls"]
    return Group(found["groupname"], found["description"], acls["admin"], acls["virtualClusters"])


def _virtual_cluster(name: str, found: dict[str, Any]) -> VirtualCluster:
    return VirtualCluster(
        name=name,
        description=found["description"],
        pool=found["pool"],
        capacity=found["capacity"],
        max_capacity=found["maxCapacity"],
        used_capacity=found["usedCapacity"],
        job_count=found["numJobs"],
        is_configured=found["configured"],
        is_disabled=found["status"] == "STOPPED",
    )
