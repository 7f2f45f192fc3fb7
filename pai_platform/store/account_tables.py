"""Users, their groups and tokens, and the virtual clusters that admins have added."""

from datetime import datetime
from typing import Any
from uuid import UUID

from sqlalchemy import BigInteger, Column, Double, ForeignKey, Identity, Table, Text
from sqlalchemy.orm import Mapped, mapped_column, relationship

from pai_platform.store.base import Base

memberships = Table(
    "memberships",
    Base.metadata,
    Column("username", Text, ForeignKey("users.name", ondelete="CASCADE"), primary_key=True),
    Column("groupname", Text, ForeignKey("groups.name", ondelete="CASCADE"), primary_key=True),
)


class GroupRow(Base):
    __tablename__ = "groups"

    name: Mapped[str] = mapped_column(primary_key=True)
    description: Mapped[str] = mapped_column(default="")
    external_name: Mapped[str] = mapped_column(default="")
    """What the OIDC provider calls this group."""
    grants_admin: Mapped[bool] = mapped_column(default=False)
    virtual_clusters: Mapped[list[str]] = mapped_column(default=list)
    extension: Mapped[dict[str, Any]] = mapped_column(default=dict)


class UserRow(Base):
    __tablename__ = "users"

    name: Mapped[str] = mapped_column(primary_key=True)
    uid: Mapped[int] = mapped_column(Identity(start=10000), unique=True)
    quota_bytes: Mapped[int | None] = mapped_column(BigInteger)
    used_bytes: Mapped[int] = mapped_column(BigInteger, default=0)
    email: Mapped[str] = mapped_column(default="")
    is_disabled: Mapped[bool] = mapped_column(default=False)
    password_hash: Mapped[str | None]
    configured_password_hash: Mapped[str | None]
    """Of the admin's password as last seen in the settings, to notice when that changes."""
    oidc_subject: Mapped[str | None] = mapped_column(unique=True)
    extension: Mapped[dict[str, Any]] = mapped_column(default=dict)
    groups: Mapped[list[GroupRow]] = relationship(
        secondary=memberships, lazy="selectin", order_by=GroupRow.name, passive_deletes=True
    )


class TokenRow(Base):
    """A token is honoured only while it has a row. The row alone cannot be used to log in."""

    __tablename__ = "tokens"

    id: Mapped[UUID] = mapped_column(primary_key=True)
    username: Mapped[str] = mapped_column(ForeignKey("users.name", ondelete="CASCADE"), index=True)
    is_application: Mapped[bool]
    issued_at: Mapped[datetime]
    expires_at: Mapped[datetime | None]


class VirtualClusterRow(Base):
    __tablename__ = "virtual_clusters"

    name: Mapped[str] = mapped_column(primary_key=True)
    capacity: Mapped[float] = mapped_column(Double)
    """The percentage of its pool that it is guaranteed."""
    max_capacity: Mapped[float] = mapped_column(Double)
    description: Mapped[str]
    pool: Mapped[str]
    is_disabled: Mapped[bool]
