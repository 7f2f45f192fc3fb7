"""Look-ups and checks that users and groups share."""

from collections.abc import Iterable

from sqlalchemy import delete
from sqlalchemy.orm import Session

from pai_platform.errors import ForbiddenUserError, NoGroupError, NoUserError, NoVirtualClusterError
from pai_platform.settings import Settings
from pai_platform.store.account_tables import GroupRow, TokenRow, UserRow


def user_row(session: Session, name: str, *, lock: bool = False) -> UserRow:
    row = session.get(UserRow, name, with_for_update=lock or None)
    if row is None:
        raise NoUserError(f"User {name} is not found.")
    return row


def require_enabled(row: UserRow) -> None:
    if row.is_disabled:
        raise ForbiddenUserError(f"The account of {row.name} is disabled. Ask an admin.")


def group_row(session: Session, name: str) -> GroupRow:
    row = session.get(GroupRow, name)
    if row is None:
        raise NoGroupError(f"Group {name} is not found.")
    return row


def check_virtual_clusters(settings: Settings, names: Iterable[str]) -> None:
    for name in names:
        if name not in settings.virtual_clusters:
            known = ", ".join(settings.virtual_clusters)
            raise NoVirtualClusterError(f"Virtual cluster {name} is not found. There are: {known}.")


def set_password(session: Session, row: UserRow, password_hash: str) -> None:
    """Ends the user's logins, which whoever knew the old password may hold."""
    row.password_hash = password_hash
    session.execute(delete(TokenRow).where(TokenRow.username == row.name, ~TokenRow.is_application))
