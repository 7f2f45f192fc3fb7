"""Virtual clusters that admins add while the platform runs, beside the configured ones.

An added one is guaranteed a percentage of its pool. The configured ones share what is left, by
their weights.
"""

import re
from dataclasses import dataclass

from sqlalchemy import delete, exists, func, select, update
from sqlalchemy.dialects.postgresql import insert
from sqlalchemy.orm import Session

from pai_platform.accounts.rows import group_row
from pai_platform.errors import (
    ConflictVcError,
    InvalidParametersError,
    NoEnoughQuotaError,
    NoVirtualClusterError,
    ReadOnlyVcError,
    RemoveRunningVcError,
)
from pai_platform.settings import DEFAULT, Settings, VirtualCluster
from pai_platform.store import AdvisoryLock, Database
from pai_platform.store.account_tables import GroupRow, VirtualClusterRow, memberships
from pai_platform.store.job_tables import JobRow

# As in the configuration, so that it can take one over.
_NAME = re.compile(r"[A-Za-z0-9]([A-Za-z0-9_.-]{0,61}[A-Za-z0-9])?")


@dataclass(frozen=True)
class Changes:
    """What is None stays as it is."""

    capacity: float | None = None
    max_capacity: float | None = None
    description: str | None = None
    pool: str | None = None
    is_disabled: bool | None = None

    def applied_to(self, cluster: VirtualCluster) -> VirtualCluster:
        return cluster.model_copy(update={k: v for k, v in vars(self).items() if v is not None})


def with_added(session: Session, settings: Settings) -> Settings:
    """The configured settings as they are in force now."""
    added = _added(session)
    if not added:
        return settings
    configured = {
        name: cluster.model_copy(update={"capacity": _part_of_the_rest(cluster, settings, added)})
        for name, cluster in settings.virtual_clusters.items()
    }
    # Until the REST server has restarted, a row may have the name of a newly configured one.
    return settings.model_copy(update={"virtual_clusters": configured | added | configured})


def put(
    database: Database, settings: Settings, name: str, changes: Changes, *, create: bool
) -> None:
    """With `create`, one that is not there is added, along with the group that opens it."""
    _refuse_configured(settings, name)
    if not _NAME.fullmatch(name):
        raise InvalidParametersError(
            "A virtual cluster's name has up to 63 letters, digits and `_.-`, "
            "with a letter or a digit at each end."
        )
    with database.transaction() as session:
        session.execute(select(func.pg_advisory_xact_lock(AdvisoryLock.SEEDING.value)))
        others = _added(session)
        before = others.pop(name, None)
        if before is None and not create:
            raise _not_found(name)
        cluster = changes.applied_to(before or VirtualCluster(is_configured=False))
        _check(settings, cluster, others)
        if before is None:
            _provide_group(session, name)
        elif cluster.pool != before.pool:
            _refuse_if_busy(session, name, "move it to another pool")
        session.merge(VirtualClusterRow(name=name, **cluster.model_dump(exclude={"is_configured"})))


def remove(database: Database, settings: Settings, name: str) -> bool:
    """Whether its group stays, as an ordinary one: it does if it has members."""
    _refuse_configured(settings, name)
    with database.transaction() as session:
        row = session.get(VirtualClusterRow, name, with_for_update=True)
        if row is None:
            raise _not_found(name)
        _refuse_if_busy(session, name, "remove it")
        session.delete(row)
        rest = func.array_remove(GroupRow.virtual_clusters, name)
        session.execute(update(GroupRow).values(virtual_clusters=rest))
        has_members = exists().where(memberships.c.groupname == name)
        session.execute(delete(GroupRow).where(GroupRow.name == name, ~has_members))
        return bool(session.scalar(select(has_members)))


def _added(session: Session) -> dict[str, VirtualCluster]:
    # Plain rows, since the scheduler's session would keep objects as it first saw them.
    rows = session.execute(select(VirtualClusterRow.__table__).order_by("name")).mappings()
    return {
        row["name"]: VirtualCluster(is_configured=False, **{k: row[k] for k in row if k != "name"})
        for row in rows
    }


def _part_of_the_rest(
    cluster: VirtualCluster, settings: Settings, added: dict[str, VirtualCluster]
) -> float:
    weights = [c.capacity for c in settings.virtual_clusters.values() if c.pool == cluster.pool]
    share = cluster.capacity / sum(weights) if any(weights) else 1 / len(weights)
    return share * _percent_left(cluster.pool, added)


def _percent_left(pool: str, added: dict[str, VirtualCluster]) -> float:
    return max(0, round(100 - sum(c.capacity for c in added.values() if c.pool == pool), 6))


def _check(settings: Settings, cluster: VirtualCluster, others: dict[str, VirtualCluster]) -> None:
    if cluster.pool not in (pools := dict.fromkeys([DEFAULT, *settings.pools])):
        known = ", ".join(pools)
        raise InvalidParametersError(f"Pool {cluster.pool} is not found. There are: {known}.")
    if cluster.capacity > cluster.max_capacity:
        raise InvalidParametersError(
            f"A guarantee of {cluster.capacity:g}% is more than the limit of "
            f"{cluster.max_capacity:g}%. Lower the one, or raise the other."
        )
    if cluster.capacity > (left := _percent_left(cluster.pool, others)):
        raise NoEnoughQuotaError(
            f"Other added virtual clusters leave only {left:g}% of pool {cluster.pool}. "
            "Ask for less, or lower theirs."
        )


def _provide_group(session: Session, name: str) -> None:
    made = insert(GroupRow).values(name=name, description=f"Users of virtual cluster {name}.")
    session.execute(made.on_conflict_do_nothing())
    group = group_row(session, name)
    if group.grants_admin or set(group.virtual_clusters) - {name}:
        raise ConflictVcError(
            f"A virtual cluster takes the group of its name, and group {name} gives other rights. "
            "Choose another name."
        )
    group.virtual_clusters = [name]


def _refuse_configured(settings: Settings, name: str) -> None:
    if (cluster := settings.virtual_clusters.get(name)) and cluster.is_configured:
        raise ReadOnlyVcError(
            f"Virtual cluster {name} is set in services-configuration.yaml. "
            "Edit that, and run `paictl service refresh`."
        )


def _refuse_if_busy(session: Session, name: str, wish: str) -> None:
    unfinished = select(func.count()).where(
        JobRow.virtual_cluster == name, JobRow.completed_at.is_(None)
    )
    if count := session.scalar(unfinished):
        raise RemoveRunningVcError(
            f"{count} of the jobs in virtual cluster {name} have not ended. "
            f"Stop them or wait for them, and then {wish}."
        )


def _not_found(name: str) -> NoVirtualClusterError:
    return NoVirtualClusterError(f"Virtual cluster {name} is not found.")
