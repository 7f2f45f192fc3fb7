"""Adding many users at once: all of them, or nobody."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from sqlalchemy import select

from pai_formats.documents import nearest
from pai_formats.problems import Problem
from pai_platform.accounts import passwords
from pai_platform.accounts.model import ADMIN_GROUP, NAME_PATTERN
from pai_platform.accounts.rows import user_row
from pai_platform.accounts.users import add_row
from pai_platform.errors import ConflictUserError, InvalidParametersError
from pai_platform.settings import DEFAULT, Settings
from pai_platform.store import Database
from pai_platform.store.account_tables import GroupRow, UserRow

_NAME_RULE = "Use up to 64 of A-Z, a-z, 0-9 and `_.@-`, starting with a letter, a digit or `_`."
_EMAIL = re.compile(r"\w[^\s@,;<>]{0,63}@\w[\w.-]{0,252}")


@dataclass(frozen=True)
class Newcomer:
    name: str
    password: str = field(repr=False)
    email: str = ""
    is_admin: bool = False
    groups: Sequence[str] = ()
    virtual_clusters: Sequence[str] = ()

    @property
    def all_groups(self) -> set[str]:
        return {DEFAULT, *self.groups, *self.virtual_clusters, *[ADMIN_GROUP] * self.is_admin}


def check(database: Database, settings: Settings, newcomers: Sequence[Newcomer]) -> None:
    """Reports every fault. A problem's `where` is its newcomer's index."""
    with database.transaction() as session:
        # Names that differ only in case are surely a slip, and would confuse everyone.
        taken = {name.lower(): name for name in session.scalars(select(UserRow.name))}
        groups = list(session.scalars(select(GroupRow.name)))
    listed = Counter(newcomer.name.lower() for newcomer in newcomers)
    problems = tuple(
        Problem(cause, fix, where=str(index))
        for index, newcomer in enumerate(newcomers)
        for cause, fix in (
            *_faults_of_name(newcomer.name, taken, listed),
            *_faults_of_details(newcomer),
            *_unknown("group", newcomer.groups, groups),
            *_unknown("virtual cluster", newcomer.virtual_clusters, [*settings.virtual_clusters]),
        )
    )
    if problems:
        raise InvalidParametersError(f"Nobody was added. {problems[0].cause}", problems)


def add_all(database: Database, settings: Settings, newcomers: Sequence[Newcomer]) -> None:
    check(database, settings, newcomers)
    hashes = [passwords.hash_password(newcomer.password) for newcomer in newcomers]
    with database.transaction() as session:
        groups = list(session.scalars(select(GroupRow)))
        for newcomer, password_hash in zip(newcomers, hashes, strict=True):
            if not add_row(session, newcomer.name):
                raise ConflictUserError(f"Nobody was added: {newcomer.name} has just been made.")
            row = user_row(session, newcomer.name)
            row.password_hash, row.email = password_hash, newcomer.email
            row.groups = [group for group in groups if group.name in newcomer.all_groups]


def _faults_of_name(
    name: str, taken: dict[str, str], listed: Counter[str]
) -> Iterator[tuple[str, str]]:
    if not re.fullmatch(NAME_PATTERN, name):
        yield f"{name[:80]!r} cannot be a user name.", _NAME_RULE
    elif name == "me":
        yield "The name `me` means the caller in the API.", "Choose another."
    elif name.lower() in taken:
        yield f"User {taken[name.lower()]} already exists.", "Leave them out, or change the name."
    elif listed[name.lower()] > 1:
        yield f"The name {name} is listed more than once.", "Give each person a name of their own."


def _faults_of_details(newcomer: Newcomer) -> Iterator[tuple[str, str]]:
    if not 6 <= len(newcomer.password) <= 1024:
        yield "A password has 6 to 1024 characters.", "Change it, or have one generated."
    if newcomer.email and not _EMAIL.fullmatch(newcomer.email):
        yield f"{newcomer.email[:80]!r} is not an email address.", "Correct it, or leave it out."


def _unknown(kind: str, names: Iterable[str], known: Sequence[str]) -> Iterator[tuple[str, str]]:
    for name in names:
        if name not in known:
            add = f"`pai {kind.replace(' ', '-')} add`"
            guess = nearest(name, known)
            fix = f"Did you mean {guess}? If not, use {add}." if guess else f"Make it with {add}."
            yield f"There is no {kind} {name[:80]!r}.", fix
