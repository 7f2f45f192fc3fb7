"""Creating, changing and removing users, and checking their passwords."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from sqlalchemy import delete, func, select
from sqlalchemy.dialects.postgresql import insert
from sqlalchemy.orm import Session

from pai_platform.accounts import passwords
from pai_platform.accounts.model import ADMIN_GROUP, User
from pai_platform.accounts.rows import (
    check_virtual_clusters,
    group_row,
    require_enabled,
    set_password,
    user_row,
)
from pai_platform.errors import (
    ConflictJobError,
    ConflictUserError,
    ForbiddenUserError,
    IncorrectPasswordError,
    InvalidParametersError,
    RemoveAdminError,
)
from pai_platform.settings import DEFAULT, SELF_TEST_USER, Settings
from pai_platform.store import Database
from pai_platform.store.account_tables import GroupRow, TokenRow, UserRow
from pai_platform.store.job_tables import JobRow


@dataclass(frozen=True)
class Changes:
    """What is None stays as it is."""

    password: str | None = None
    email: str | None = None
    extension: dict[str, Any] | None = None
    is_admin: bool | None = None
    virtual_clusters: Collection[str] | None = None
    groups: Collection[str] | None = None
    join: str | None = None
    leave: str | None = None


def get(database: Database, settings: Settings, name: str) -> User:
    with database.transaction() as session:
        return User.of(user_row(session, name), settings)


def get_all(database: Database, settings: Settings) -> list[User]:
    with database.transaction() as session:
        rows = session.scalars(select(UserRow).order_by(UserRow.name))
        return [User.of(row, settings) for row in rows]


def check_password(database: Database, settings: Settings, name: str, password: str) -> User:
    with database.transaction() as session:
        row = user_row(session, name)
    if not passwords.matches(password, row.password_hash):
        raise IncorrectPasswordError("Password is incorrect.")
    require_enabled(row)
    if passwords.is_outdated(row.password_hash):
        _hash_again(database, row, password)
    return User.of(row, settings)


def check_password_digest(database: Database, settings: Settings, name: str, digest: str) -> User:
    """For `det`, which sends no password."""
    with database.transaction() as session:
        row = user_row(session, name)
    if passwords.is_outdated(row.password_hash):
        raise InvalidParametersError(
            "This password was set before the cluster knew `det`. Log in once with `pai login` or "
            "at the portal, and then try again."
        )
    if not passwords.digest_matches(digest, row.password_hash):
        raise IncorrectPasswordError("Password is incorrect.")
    require_enabled(row)
    return User.of(row, settings)


def create(database: Database, settings: Settings, name: str, changes: Changes) -> None:
    if name == "me":
        raise InvalidParametersError("The name `me` means the caller in the API. Choose another.")
    password_hash = _hash(changes)
    with database.transaction() as session:
        if not add_row(session, name):
            raise ConflictUserError(f"User name {name} already exists.")
        _apply(session, settings, user_row(session, name), changes, password_hash)


def update(database: Database, settings: Settings, name: str, changes: Changes) -> None:
    password_hash = _hash(changes)
    with database.transaction() as session:
        _apply(session, settings, user_row(session, name, lock=True), changes, password_hash)


def remove(database: Database, settings: Settings, name: str) -> None:
    """The user's tokens end at once. Their jobs stay."""
    with database.transaction() as session:
        row = user_row(session, name, lock=True)
        _refuse_to_remove(User.of(row, settings), settings)
        _refuse_if_busy(session, name)
        session.delete(row)


def check_removable(database: Database, settings: Settings, name: str) -> None:
    _refuse_to_remove(get(database, settings, name), settings)


def check_idle(database: Database, name: str) -> None:
    with database.transaction() as session:
        _refuse_if_busy(session, name)


def unfinished_jobs(database: Database, name: str) -> int:
    with database.transaction() as session:
        return _unfinished_jobs(session, name)


def set_disabled(database: Database, settings: Settings, name: str, is_disabled: bool) -> None:
    """A disabled user has no token and gets none, so enabling revives none that has leaked."""
    with database.transaction() as session:
        user_row(session, name, lock=True).is_disabled = is_disabled
        if is_disabled:
            _refuse_if_needed(name, settings)
            session.execute(delete(TokenRow).where(TokenRow.username == name))


def add_row(session: Session, name: str) -> bool:
    """False if the name is taken."""
    statement = insert(UserRow).values(name=name).on_conflict_do_nothing().returning(UserRow.name)
    return session.scalar(statement) is not None


def _unfinished_jobs(session: Session, name: str) -> int:
    query = select(func.count()).where(JobRow.username == name, JobRow.completed_at.is_(None))
    return session.execute(query).scalar_one()


def _refuse_if_busy(session: Session, name: str) -> None:
    if _unfinished_jobs(session, name):
        raise ConflictJobError(f"{name} has jobs that have not ended. Stop them first.")


def _refuse_to_remove(user: User, settings: Settings) -> None:
    if user.is_admin:
        raise RemoveAdminError(f"{user.name} is an admin. Take that right away first.")
    _refuse_if_needed(user.name, settings)


def _refuse_if_needed(name: str, settings: Settings) -> None:
    if name == settings.admin_username or (name == SELF_TEST_USER and settings.self_test_password):
        raise ForbiddenUserError(f"The platform needs the account {name}, so it stays as it is.")


def _hash_again(database: Database, seen: UserRow, password: str) -> None:
    password_hash = passwords.hash_password(password)
    with database.transaction() as session:
        row = user_row(session, seen.name, lock=True)
        if row.password_hash == seen.password_hash:
            row.password_hash = password_hash


def _hash(changes: Changes) -> str | None:
    return None if changes.password is None else passwords.hash_password(changes.password)


def _apply(
    session: Session, settings: Settings, row: UserRow, changes: Changes, password_hash: str | None
) -> None:
    if password_hash is not None:
        if row.oidc_subject is not None:
            raise ForbiddenUserError(f"{row.name} signs in through OIDC, and has no password here.")
        set_password(session, row, password_hash)
    if changes.email is not None:
        row.email = changes.email
    if changes.extension is not None:
        row.extension = changes.extension

    groups = _groups_after(session, settings, set(row.groups), changes)
    if row.name == settings.admin_username and group_row(session, ADMIN_GROUP) not in groups:
        raise RemoveAdminError(f"{row.name} is the configured admin, and must stay an admin.")
    row.groups = list(groups)


def _groups_after(
    session: Session, settings: Settings, groups: set[GroupRow], changes: Changes
) -> set[GroupRow]:
    if changes.groups is not None:
        groups = {group_row(session, name) for name in changes.groups}
    if changes.join is not None:
        groups.add(group_row(session, changes.join))
    if changes.leave is not None:
        groups.discard(group_row(session, changes.leave))

    if changes.virtual_clusters is not None:
        check_virtual_clusters(settings, changes.virtual_clusters)
        wanted = {DEFAULT, *changes.virtual_clusters}
        groups = {g for g in groups if g.grants_admin or wanted.issuperset(g.virtual_clusters)}
        groups |= {group_row(session, name) for name in wanted}

    if changes.is_admin:
        groups.add(group_row(session, ADMIN_GROUP))
    elif changes.is_admin is not None:
        groups = {group for group in groups if not group.grants_admin}
    return groups | {group_row(session, DEFAULT)}
