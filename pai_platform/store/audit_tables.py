"""The audit log."""

from datetime import datetime

from sqlalchemy import BigInteger, Identity, Index
from sqlalchemy.orm import Mapped, mapped_column

from pai_platform.store.base import Base


class AuditRow(Base):
    """It refers to no other table, so that it outlives what it tells of."""

    __tablename__ = "audit_entries"
    __table_args__ = (
        Index("ix_audit_entries_username", "username", "id"),
        Index("ix_audit_entries_action", "action", "id"),
    )

    id: Mapped[int] = mapped_column(BigInteger, Identity(), primary_key=True)
    at: Mapped[datetime] = mapped_column(index=True)
    username: Mapped[str]
    is_anonymous: Mapped[bool]
    address: Mapped[str]
    action: Mapped[str]
    target: Mapped[str]
    detail: Mapped[str]
    outcome: Mapped[str]
    error: Mapped[str]
    count: Mapped[int] = mapped_column(BigInteger)
    tally: Mapped[str | None] = mapped_column(unique=True)
    """Set on a row that stands for many requests. It names what they have in common."""
