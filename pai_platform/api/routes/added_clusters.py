"""Adding, changing and removing virtual clusters, as in OpenPAI 0.14."""

from typing import Annotated, Literal

from fastapi import Header
from pydantic import Field

from pai_platform import accounts
from pai_platform.accounts.virtual_clusters import Changes
from pai_platform.api.access import Admin
from pai_platform.api.dependencies import DatabaseDep, SettingsDep
from pai_platform.api.wire import Done, ShortText, Wire, new_router
from pai_platform.errors import ConflictVcError

router = new_router("cluster")


class Share(Wire):
    """Both capacities are percentages of the pool. What is left out stays as it is."""

    vc_capacity: Annotated[float, Field(ge=0, le=100)] | None = None
    vc_max_capacity: Annotated[float, Field(gt=0, le=100)] | None = None
    description: ShortText | None = None
    pool: ShortText | None = None


class Status(Wire):
    vc_status: Literal["running", "stopped"]


@router.put("/{vc}", status_code=201)
def put_virtual_cluster(
    vc: str,
    body: Share,
    _: Admin,
    database: DatabaseDep,
    settings: SettingsDep,
    if_match: Annotated[Literal["*"] | None, Header()] = None,
    if_none_match: Annotated[Literal["*"] | None, Header()] = None,
) -> Done:
    """Adds or changes one. `If-None-Match: *` only adds, and `If-Match: *` only changes."""
    if if_none_match and vc in settings.virtual_clusters:
        raise ConflictVcError(f"Virtual cluster {vc} already exists.")
    changes = Changes(body.vc_capacity, body.vc_max_capacity, body.description, body.pool)
    accounts.virtual_clusters.put(database, settings, vc, changes, create=not if_match)
    return Done(message=f"Virtual cluster {vc} is stored.")


@router.put("/{vc}/status", status_code=201)
def set_status(
    vc: str, body: Status, _: Admin, database: DatabaseDep, settings: SettingsDep
) -> Done:
    """One that is stopped takes no new jobs. Those that it has go on."""
    changes = Changes(is_disabled=body.vc_status == "stopped")
    accounts.virtual_clusters.put(database, settings, vc, changes, create=False)
    return Done(message=f"Virtual cluster {vc} is {body.vc_status}.")


@router.delete("/{vc}", status_code=201)
def remove_virtual_cluster(vc: str, _: Admin, database: DatabaseDep, settings: SettingsDep) -> Done:
    group_stays = accounts.virtual_clusters.remove(database, settings, vc)
    remark = f" Group {vc} has members, so it stays." if group_stays else ""
    return Done(message=f"Virtual cluster {vc} is removed.{remark}")
