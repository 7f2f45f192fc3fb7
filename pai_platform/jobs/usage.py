"""What jobs hold now, and have held: all from the ledger."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Any, Literal

from sqlalchemy import ColumnElement, Date, Float, cast, func, or_, select, true
from sqlalchemy.orm import InstrumentedAttribute, Session, defer

from pai_platform.jobs import policy
from pai_platform.jobs.states import State
from pai_platform.settings import Settings
from pai_platform.store import Database, utc_now
from pai_platform.store.job_tables import JobRow, NodeRow, UsageRow

DAY = timedelta(days=1)
HALF_LIFE = timedelta(days=7)
AMOUNTS = (UsageRow.gpus, UsageRow.cpus, UsageRow.memory_mib)

Grouping = Literal["username", "virtual_cluster", "pool"]


@dataclass(frozen=True)
class Amounts:
    gpus: float = 0
    cpus: float = 0
    memory_mib: float = 0


@dataclass(frozen=True)
class Usage:
    group: dict[Grouping, str]
    gpu_hours: float
    cpu_hours: float
    memory_gib_hours: float


@dataclass(frozen=True)
class NodeUsage:
    name: str
    pool: str
    machine_type: str
    gpu_type: str
    unavailable: str
    """Why it takes no new tasks. Empty if it does."""
    capacity: Amounts
    used: Amounts


@dataclass(frozen=True)
class VirtualClusterUsage:
    name: str
    pool: str
    guaranteed_share: float
    """Of the pool, from 0 to 1."""
    pool_capacity: Amounts
    used: Amounts
    queued_jobs: int
    active_jobs: int


def usage_report(
    database: Database,
    by: Sequence[Grouping],
    since: datetime | None = None,
    until: datetime | None = None,
    user: str | None = None,
) -> list[Usage]:
    """Hours from a task's placement to its end, cut to the range. Running tasks count so far."""
    begin, end = _held_within(since, until)
    hours = _hours(end - begin)
    groups = [getattr(UsageRow, name) for name in by]
    query = select(*groups, *(func.sum(amount * hours) for amount in AMOUNTS)).where(end > begin)
    if user is not None:
        query = query.where(UsageRow.username == user)
    with database.transaction() as session:
        rows = session.execute(query.group_by(*groups).order_by(*groups)).all()
    return [
        Usage(dict(zip(by, names, strict=True)), gpus or 0, cpus or 0, (memory or 0) / 1024)
        for *names, gpus, cpus, memory in rows
    ]


def daily_usage(
    database: Database,
    by: Grouping,
    since: datetime | None = None,
    until: datetime | None = None,
    user: str | None = None,
) -> list[tuple[date, Usage]]:
    """The same hours, cut at each midnight in UTC."""
    begin, end = (func.timezone("UTC", moment) for moment in _held_within(since, until))
    series = func.generate_series(func.date_trunc("day", begin), end, DAY).table_valued("day")
    midnights = series.render_derived().lateral()
    day = midnights.c.day
    hours = _hours(func.least(end, day + DAY) - func.greatest(begin, day))
    groups = (cast(day, Date), getattr(UsageRow, by))
    query = select(*groups, *(func.sum(amount * hours) for amount in AMOUNTS))
    query = query.select_from(UsageRow).join(midnights, true()).where(end > begin, end > day)
    if user is not None:
        query = query.where(UsageRow.username == user)
    with database.transaction() as session:
        rows = session.execute(query.group_by(*groups).order_by(*groups)).all()
    return [(on, Usage({by: name}, gpus, cpus, mib / 1024)) for on, name, gpus, cpus, mib in rows]


def node_usage(database: Database) -> list[NodeUsage]:
    with database.transaction() as session:
        used = _held_now(session, UsageRow.node)
        return [
            NodeUsage(
                node.name,
                node.pool,
                node.machine_type,
                node.gpu_type,
                node.unavailable,
                capacity=_capacity([node]),
                used=used.get(node.name, Amounts()),
            )
            for node in session.scalars(select(NodeRow).order_by(NodeRow.name))
        ]


def virtual_cluster_usage(database: Database, settings: Settings) -> list[VirtualClusterUsage]:
    is_queued = JobRow.state == State.QUEUED
    counting = (
        select(JobRow.virtual_cluster, func.count().filter(is_queued), func.count())
        .where(JobRow.completed_at.is_(None))
        .group_by(JobRow.virtual_cluster)
    )
    with database.transaction() as session:
        used = _held_now(session, UsageRow.virtual_cluster)
        nodes = session.scalars(select(NodeRow).options(defer(NodeRow.cards))).all()
        counts = {
            name: (queued, total - queued) for name, queued, total in session.execute(counting)
        }
    shares = policy.guaranteed_shares(settings)
    return [
        VirtualClusterUsage(
            name,
            cluster.pool,
            shares[name],
            _capacity([node for node in nodes if node.pool == cluster.pool]),
            used.get(name, Amounts()),
            *counts.get(name, (0, 0)),
        )
        for name, cluster in settings.virtual_clusters.items()
    ]


def decayed_gpu_hours(session: Session, now: datetime) -> dict[tuple[str, str], float]:
    """By virtual cluster and user. An hour counts half as much for each week of its age."""
    end = func.coalesce(UsageRow.until, now)
    weight = func.power(0.5, _hours(now - end) / (HALF_LIFE / timedelta(hours=1)))
    groups = (UsageRow.virtual_cluster, UsageRow.username)
    query = (
        select(*groups, func.sum(UsageRow.gpus * _hours(end - UsageRow.since) * weight))
        .where(or_(UsageRow.until.is_(None), UsageRow.until > now - 6 * HALF_LIFE))
        .group_by(*groups)
    )
    return {(team, user): hours for team, user, hours in session.execute(query)}


def _held_within(
    since: datetime | None, until: datetime | None
) -> tuple[ColumnElement[Any], ColumnElement[Any]]:
    begin = func.greatest(UsageRow.since, since or UsageRow.since)
    return begin, func.least(func.coalesce(UsageRow.until, utc_now()), until or utc_now())


def _hours(interval: ColumnElement[Any]) -> ColumnElement[Any]:
    return cast(func.extract("epoch", interval), Float) / 3600.0


def _held_now(session: Session, by: InstrumentedAttribute[str]) -> dict[str, Amounts]:
    sums = (func.sum(UsageRow.gpus), func.sum(UsageRow.cpus), func.sum(UsageRow.memory_mib))
    query = select(by, *sums).where(UsageRow.until.is_(None)).group_by(by)
    return {name: Amounts(*amounts) for name, *amounts in session.execute(query)}


def _capacity(nodes: Sequence[NodeRow]) -> Amounts:
    return Amounts(
        gpus=sum(node.gpus for node in nodes),
        cpus=sum(node.cpu_millis for node in nodes) / 1000,
        memory_mib=sum(node.memory_mib for node in nodes),
    )
