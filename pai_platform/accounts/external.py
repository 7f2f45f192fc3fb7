"""Accounts of people whom an OIDC provider vouches for."""

import re
from collections.abc import Collection
from dataclasses import dataclass

from sqlalchemy import select
from sqlalchemy.orm import Session

from pai_platform.accounts.model import NAME_PATTERN, User
from pai_platform.accounts.rows import group_row, user_row
from pai_platform.accounts.users import add_row
from pai_platform.errors import ConflictUserError, ForbiddenUserError
from pai_platform.settings import DEFAULT, Settings
from pai_platform.store import Database
from pai_platform.store.account_tables import GroupRow, UserRow


@dataclass(frozen=True)
class Identity:
    subject: str
    """The issuer and its `sub` claim: unlike a name, never changed or given to someone else."""
    username: str
    email: str
    groups: Collection[str]


def sign_in(
    database: Database, settings: Settings, identity: Identity, *, name_owns_jobs: bool
) -> User:
    """The first sign-in makes the account. The provider decides on groups with an external name."""
    with database.transaction() as session:
        known = select(UserRow).where(UserRow.oidc_subject == identity.subject).with_for_update()
        row = session.scalar(known) or _create(session, identity, name_owns_jobs)
        linked = session.scalars(select(GroupRow).where(GroupRow.external_name != ""))
        row.email = identity.email
        row.groups = list(
            {
                group_row(session, DEFAULT),
                *(group for group in row.groups if not group.external_name),
                *(group for group in linked if group.external_name in identity.groups),
            }
        )
        return User.of(row, settings)


def _create(session: Session, identity: Identity, name_owns_jobs: bool) -> UserRow:
    name = identity.username
    if not re.fullmatch(NAME_PATTERN, name) or name == "me":
        raise ForbiddenUserError(
            f"The provider calls you {name!r}, which cannot be a user name here. "
            "Ask an admin to choose another username claim."
        )
    # People choose their own name at many providers, so it must open nothing that exists.
    if name_owns_jobs or not add_row(session, name):
        raise ConflictUserError(
            f"The name {name} belongs to another account, or to jobs that one left behind. "
            "Ask an admin to remove those."
        )
    row = user_row(session, name)
    row.oidc_subject = identity.subject
    return row
