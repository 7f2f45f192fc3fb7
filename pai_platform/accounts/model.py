"""Accounts as the rest of the platform sees them."""

from dataclasses import dataclass, field
from typing import Any

from pai_platform.settings import DEFAULT, Settings
from pai_platform.store.account_tables import GroupRow, UserRow

# No `~`, which parts the user from the job in `user~job`.
NAME_PATTERN = r"^[A-Za-z0-9_][A-Za-z0-9_.@-]{0,63}$"
ADMIN_GROUP = "admingroup"


@dataclass(frozen=True)
class User:
    name: str
    is_admin: bool
    virtual_clusters: tuple[str, ...]
    groups: tuple[str, ...]
    email: str
    extension: dict[str, Any]
    is_disabled: bool = False

    @classmethod
    def of(cls, row: UserRow, settings: Settings) -> "User":
        is_admin = any(group.grants_admin for group in row.groups)
        granted = {DEFAULT}.union(*(group.virtual_clusters for group in row.groups))
        return cls(
            name=row.name,
            is_admin=is_admin,
            virtual_clusters=tuple(
                name for name in settings.virtual_clusters if is_admin or name in granted
            ),
            groups=tuple(group.name for group in row.groups),
            email=row.email,
            extension=row.extension,
            is_disabled=row.is_disabled,
        )


@dataclass(frozen=True)
class Group:
    name: str
    description: str = ""
    external_name: str = ""
    grants_admin: bool = False
    virtual_clusters: tuple[str, ...] = ()
    extension: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, row: GroupRow) -> "Group":
        return cls(
            name=row.name,
            description=row.description,
            external_name=row.external_name,
            grants_admin=row.grants_admin,
            virtual_clusters=tuple(row.virtual_clusters),
            extension=row.extension,
        )


@dataclass(frozen=True)
class Caller:
    """A user, and the token that they came with."""

    user: User
    is_application: bool
    token: str = field(repr=False)
