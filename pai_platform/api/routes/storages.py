"""The named storages that a user may mount, and users' quotas."""

from typing import Annotated, Literal

from pydantic import Field

from pai_platform.api.access import Admin, AnyToken, require_self_or_admin
from pai_platform.api.dependencies import DatabaseDep, SettingsDep
from pai_platform.api.wire import Wire, new_router
from pai_platform.storage import named, quotas

router = new_router("storage")


class StorageSummary(Wire):
    name: str
    volume_name: str
    read_only: bool
    share: bool = True
    """Whether all users see the same folder."""
    default: bool = False
    """Whether a job mounts it unasked."""


class Storages(Wire):
    storages: list[StorageSummary]


class StorageDetail(StorageSummary):
    type: Literal["nfs", "other"]
    data: dict[str, str]


class NewQuota(Wire):
    quota_bytes: Annotated[int, Field(ge=0, le=2**60, strict=True)] | None
    """Null stands for the configuration's quota."""


class Quota(Wire):
    uid: int
    used_bytes: int
    quota_bytes: int


@router.get("/storages")
def list_storages(caller: AnyToken, settings: SettingsDep, default: bool = False) -> Storages:
    allowed = {} if default else named.storages_of(caller.user, settings)
    return Storages(
        storages=[
            StorageSummary(name=name, volume_name=each.claim, read_only=each.read_only)
            for name, each in allowed.items()
        ]
    )


@router.get("/storages/{storage}")
def read_storage(storage: str, caller: AnyToken, settings: SettingsDep) -> StorageDetail:
    found = named.find_storage(caller.user, settings, storage)
    return StorageDetail(
        name=storage,
        volume_name=found.claim,
        read_only=found.read_only,
        type="nfs" if found.nfs_server else "other",
        data={"path": found.path} | ({"server": found.nfs_server} if found.nfs_server else {}),
    )


@router.get("/users/{user}/quota")
def read_quota(user: str, caller: AnyToken, database: DatabaseDep, settings: SettingsDep) -> Quota:
    require_self_or_admin(caller, user)
    usage = quotas.usage_of(database, settings, user)
    return Quota(uid=usage.uid, used_bytes=usage.used_bytes, quota_bytes=usage.quota_bytes)


@router.put("/users/{user}/quota")
def set_quota(
    user: str, body: NewQuota, caller: Admin, database: DatabaseDep, settings: SettingsDep
) -> Quota:
    quotas.set_quota(database, user, body.quota_bytes)
    return read_quota(user, caller, database, settings)
