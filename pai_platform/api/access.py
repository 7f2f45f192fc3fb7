"""Who is calling. A route's signature names the least that it accepts."""

import re
from base64 import b64decode
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, Request
from fastapi.security import HTTPBearer

from pai_platform import accounts
from pai_platform.accounts import Caller
from pai_platform.api.dependencies import (
    AddressDep,
    ConfiguredDep,
    DatabaseDep,
    LimiterDep,
    SettingsDep,
)
from pai_platform.errors import ForbiddenUserError, UnauthorizedUserError

NO_TOKEN = "Log in first, and send the token in the header `Authorization: Bearer TOKEN`."


@dataclass(frozen=True)
class Viewer:
    """Someone who may read jobs: their own, or with `sees_all` everyone's."""

    username: str | None
    sees_all: bool
    client: str
    """Whom rate limits count against."""

    def sees(self, owner: str) -> bool:
        return self.sees_all or owner == self.username

    def require_sight_of(self, owner: str) -> None:
        if not self.sees(owner):
            raise ForbiddenUserError(f"Only {owner} and admins can read the jobs of {owner}.")


def _caller_if_any(
    request: Request,
    database: DatabaseDep,
    settings: SettingsDep,
    limiter: LimiterDep,
    _for_the_documents: Annotated[object, Depends(HTTPBearer(auto_error=False))],
) -> Caller | None:
    header = request.headers.get("Authorization")
    if not header:
        return None
    caller = accounts.tokens.authenticate(database, settings, token_in(header))
    limiter.count_request(f"user {caller.user.name}")
    return caller


MaybeCaller = Annotated[Caller | None, Depends(_caller_if_any)]


async def _any_token(caller: MaybeCaller) -> Caller:
    if caller is None:
        raise UnauthorizedUserError(NO_TOKEN)
    return caller


AnyToken = Annotated[Caller, Depends(_any_token)]


def _uncounted_token(request: Request, database: DatabaseDep, settings: ConfiguredDep) -> Caller:
    token = token_in(request.headers.get("Authorization", ""))
    return accounts.tokens.authenticate(database, settings, token)


UncountedToken = Annotated[Caller, Depends(_uncounted_token)]
"""Outside the rate limit, which a folder of small files would use up in seconds."""


async def _person(caller: AnyToken) -> Caller:
    # Such tokens lie about in scripts. Revoking one that leaked must be the end of the matter.
    if caller.is_application:
        raise ForbiddenUserError("An application token cannot manage accounts or tokens. Log in.")
    return caller


Person = Annotated[Caller, Depends(_person)]


async def _admin(caller: Person) -> Caller:
    require_admin(caller)
    return caller


Admin = Annotated[Caller, Depends(_admin)]


async def viewer(
    caller: MaybeCaller, settings: SettingsDep, limiter: LimiterDep, address: AddressDep
) -> Viewer:
    if caller is not None:
        sees_all = caller.user.is_admin or settings.anonymous_reads
        return Viewer(caller.user.name, sees_all, client=f"user {caller.user.name}")
    if not settings.anonymous_reads:
        raise UnauthorizedUserError(NO_TOKEN)
    limiter.count_request(address)
    return Viewer(username=None, sees_all=True, client=address)


Reader = Annotated[Viewer, Depends(viewer)]


def require_admin(caller: Caller) -> None:
    if not caller.user.is_admin:
        raise ForbiddenUserError("Only an admin can do this.")


def require_self_or_admin(caller: Caller, username: str) -> None:
    if caller.user.name != username and not caller.user.is_admin:
        raise ForbiddenUserError(f"Only {username} and admins can do this.")


def without_tokens(text: str) -> str:
    return re.sub(r"eyJ[\w.-]*", "TOKEN", text)


def token_in(header: str) -> str:
    scheme, _, value = header.strip().partition(" ")
    if scheme.lower() == "bearer":
        return value.strip()
    if scheme.lower() != "basic":
        raise UnauthorizedUserError(NO_TOKEN)
    # For tools that know only HTTP Basic, OpenPAI takes a token as the password.
    try:
        return b64decode(value).decode().partition(":")[2]
    except ValueError:
        raise UnauthorizedUserError(NO_TOKEN) from None
