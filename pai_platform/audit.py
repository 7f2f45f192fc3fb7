"""The audit log: who did what to which thing, when, from where, and how it ended."""

import logging
import time
from dataclasses import asdict, dataclass, field, fields
from datetime import datetime, timedelta
from threading import Thread
from typing import Literal

from sqlalchemy import ColumnElement, delete, func, or_, select, text
from sqlalchemy.dialects.postgresql import insert

from pai_platform.store import UNREACHABLE, Database, utc_now
from pai_platform.store.account_tables import UserRow
from pai_platform.store.audit_tables import AuditRow

logger = logging.getLogger(__name__)

KEPT = timedelta(days=365)
KEPT_IF_ANONYMOUS = timedelta(days=90)
LONGEST_TEXT = 300

Outcome = Literal["done", "refused", "failed"]


@dataclass(frozen=True, kw_only=True)
class Entry:
    at: datetime = field(default_factory=utc_now)
    username: str = ""
    is_anonymous: bool = False
    """Nothing proved the name, as in a failed login."""
    address: str = ""
    action: str
    target: str = ""
    detail: str = ""
    outcome: Outcome = "done"
    error: str = ""


@dataclass(frozen=True, kw_only=True)
class StoredEntry(Entry):
    id: int
    count: int
    """How many requests it stands for."""


@dataclass(frozen=True)
class Query:
    """An empty filter lets every entry through."""

    username: str = ""
    action: str = ""
    outcome: Outcome | None = None
    keyword: str = ""
    """Part of the target, the detail or the address, in any case."""
    since: datetime | None = None
    until: datetime | None = None
    before: int | None = None
    """An entry's id. Pages that go by it stay as they are while the log grows."""
    limit: int = 100


def record(database: Database, *entries: Entry) -> None:
    with database.transaction() as session:
        for entry in entries:
            row = _row(entry)
            if entry.is_anonymous:
                # A name that nobody has is often a password, typed into the wrong field.
                known = select(UserRow.name).where(UserRow.name == row["username"])
                row["username"] = func.coalesce(known.scalar_subquery(), "")
            session.execute(insert(AuditRow).values(row))


def tally(database: Database, entry: Entry) -> None:
    """Counts it in one row with all like it in the same hour."""
    row = _row(entry) | {"target": "", "detail": ""}
    alike = (entry.username, entry.address, entry.action, entry.outcome, entry.error)
    row["tally"] = " ".join((hour_of(entry), *alike))
    statement = insert(AuditRow).on_conflict_do_update(
        index_elements=[AuditRow.tally], set_={"count": AuditRow.count + 1}
    )
    with database.transaction() as session:
        # A flood would queue for this row, and each would hold a connection until the disk is done.
        session.execute(text("SET LOCAL synchronous_commit = off"))
        session.execute(statement.values(row))


def hour_of(entry: Entry) -> str:
    return f"{entry.at:%FT%H}"


def find(database: Database, query: Query) -> list[StoredEntry]:
    """The newest come first."""
    columns = (getattr(AuditRow, each.name) for each in fields(StoredEntry))
    statement = select(*columns).where(*_filters(query)).order_by(AuditRow.id.desc())
    with database.transaction() as session:
        rows = session.execute(statement.limit(query.limit)).mappings()
        return [StoredEntry(**row) for row in rows]


def actions(database: Database) -> list[str]:
    """All that the log has. Unlike DISTINCT, this hops through the index."""
    first = select(func.min(AuditRow.action).label("action")).cte(recursive=True)
    following = select(func.min(AuditRow.action)).where(AuditRow.action > first.c.action)
    each = first.union_all(select(following.scalar_subquery()).where(first.c.action.is_not(None)))
    with database.transaction() as session:
        return [action for action in session.scalars(select(each)) if action]


def prune(database: Database) -> None:
    now = utc_now()
    with database.transaction() as session:
        is_old = or_(AuditRow.is_anonymous, AuditRow.at < now - KEPT)
        session.execute(delete(AuditRow).where(AuditRow.at < now - KEPT_IF_ANONYMOUS, is_old))


def start_pruning(database: Database) -> None:
    def prune_hourly() -> None:
        while True:
            try:
                prune(database)
            except UNREACHABLE:
                logger.warning("Pruning the audit log has to wait for the database.")
            time.sleep(3600)

    Thread(target=prune_hourly, daemon=True).start()


def _row(entry: Entry) -> dict[str, object]:
    values = asdict(entry).items()
    return {key: _tidy(v) if isinstance(v, str) else v for key, v in values} | {"count": 1}


def _tidy(words: str) -> str:
    """One short line, with nothing in it that a terminal would obey."""
    shown = "".join(c if c.isprintable() else "\ufffd" for c in words[:LONGEST_TEXT])
    return shown + "…" * (len(words) > LONGEST_TEXT)


def _filters(query: Query) -> list[ColumnElement[bool]]:
    choices = (
        (AuditRow.username, query.username),
        (AuditRow.action, query.action),
        (AuditRow.outcome, query.outcome),
    )
    filters = [column == value for column, value in choices if value]
    if query.keyword:
        words = (AuditRow.target + "\n" + AuditRow.detail + "\n" + AuditRow.address).self_group()
        # Folding only A to Z, on both sides, is much faster than folding by a locale.
        keyword = query.keyword.encode().lower().decode()
        filters.append(func.lower(words.collate("C")).contains(keyword, autoescape=True))
    if query.since:
        filters.append(AuditRow.at >= query.since)
    if query.until:
        filters.append(AuditRow.at < query.until)
    if query.before is not None:
        filters.append(AuditRow.id < query.before)
    return filters
