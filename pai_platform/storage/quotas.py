"""What each user may store, and how much they did when it was last measured."""

from dataclasses import dataclass

from sqlalchemy import func, update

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

    @classmethod
    def of(cls, row: UserRow, settings: Settings) -> "Usage":
        quota = settings.storage.quota_bytes if row.quota_bytes is None else row.quota_bytes
        return cls(row.name, row.uid, row.used_bytes, quota)

    @property
    def is_full(self) -> bool:
        return self.used_bytes >= self.quota_bytes

    def __str__(self) -> str:
        used, quota = readable(self.used_bytes), readable(self.quota_bytes)
        return f"The files of {self.name} take {used}, and the quota is {quota}."


MAKE_ROOM = "Remove some with `pai fs rm`, or ask an admin for more."


def usage_of(database: Database, settings: Settings, name: str) -> Usage:
    with database.transaction() as session:
        return Usage.of(user_row(session, name), settings)


def set_quota(database: Database, name: str, quota_bytes: int | None) -> None:
    """None stands for the configuration's quota."""
    with database.transaction() as session:
        user_row(session, name, lock=True).quota_bytes = quota_bytes


def count(database: Database, uid: int, more_bytes: int) -> None:
    """Keeps the figure close between two measurements."""
    used = func.greatest(UserRow.used_bytes + more_bytes, 0)
    with database.transaction() as session:
        session.execute(update(UserRow).where(UserRow.uid == uid).values(used_bytes=used))


def readable(size: int) -> str:
    for power, unit in ((4, "TiB"), (3, "GiB"), (2, "MiB"), (1, "KiB")):
        if size >= 1024**power:
            return f"{size / 1024**power:.1f} {unit}".replace(".0 ", " ")
    return f"{size} bytes"
