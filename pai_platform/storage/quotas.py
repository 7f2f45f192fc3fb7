"""What each user may store, and how much they did when it was last measured."""

from dataclasses import dataclass

from sqlalchemy import BigInteger, ColumnElement, Select, func, literal, select, update
from sqlalchemy.orm import Session

from pai_formats.sizes import readable
from pai_platform.accounts.rows import user_row
from pai_platform.settings import Settings
from pai_platform.store import Database
from pai_platform.store.account_tables import UserRow


@dataclass(frozen=True)
class Usage:
    name: str
    uid: int
    used_bytes: int
    quota_bytes: int

    @property
    def is_full(self) -> bool:
        return self.used_bytes > self.quota_bytes

    def __str__(self) -> str:
        used, quota = readable(self.used_bytes), readable(self.quota_bytes)
        return f"The files of {self.name} take {used}, and the quota is {quota}."


MOST_BYTES = 2**62
"""Sparse files can claim more than the database can count."""
MAKE_ROOM = (
    "Remove some with `pai fs rm`, drop unfinished uploads with `pai fs drop-uploads`, "
    "or ask an admin for more."
)


def usage_of(database: Database, settings: Settings, name: str) -> Usage:
    with database.transaction() as session:
        uid = user_row(session, name).uid
        return Usage(*session.execute(_usages(settings).where(UserRow.uid == uid)).one())


def usages(database: Database, settings: Settings) -> list[Usage]:
    with database.transaction() as session:
        return [Usage(*row) for row in session.execute(_usages(settings))]


def over_quota(session: Session, settings: Settings) -> dict[int, Usage]:
    """By uid."""
    query = _usages(settings)
    rows = session.execute(query.where(UserRow.used_bytes > query.selected_columns.quota))
    return {row.uid: Usage(*row) for row in rows}


def set_quota(database: Database, name: str, quota_bytes: int | None) -> None:
    """None stands for the configuration's quota."""
    with database.transaction() as session:
        user_row(session, name, lock=True).quota_bytes = quota_bytes


def count(database: Database, uid: int, more_bytes: int) -> None:
    """Keeps the figure close between two measurements."""
    record(database, uid, func.greatest(UserRow.used_bytes + more_bytes, 0))


def record(database: Database, uid: int, used: int | ColumnElement[int]) -> None:
    with database.transaction() as session:
        session.execute(update(UserRow).where(UserRow.uid == uid).values(used_bytes=used))


def _usages(settings: Settings) -> Select[str, int, int, int]:
    quota = func.coalesce(UserRow.quota_bytes, literal(settings.storage.quota_bytes, BigInteger))
    return select(UserRow.name, UserRow.uid, UserRow.used_bytes, quota.label("quota"))
