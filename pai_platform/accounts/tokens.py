"""Tokens: signed JWTs that count only while their row exists, so that any can be revoked."""

import hmac
from datetime import timedelta
from typing import Any
from uuid import UUID, uuid4

import jwt
from sqlalchemy import delete, func, or_, select

from pai_platform.accounts.model import Caller, User
from pai_platform.accounts.rows import require_enabled, user_row
from pai_platform.errors import (
    ForbiddenUserError,
    InvalidParametersError,
    NoTokenError,
    UnauthorizedUserError,
)
from pai_platform.settings import Settings
from pai_platform.store import Database, utc_now
from pai_platform.store.account_tables import TokenRow, UserRow

ALGORITHM = "HS256"
MAX_APPLICATION_TOKENS = 100


def issue_login(database: Database, settings: Settings, username: str, seconds: int) -> str:
    return _issue(database, settings, username, min(seconds, settings.token_lifetime_seconds))


def issue_application(database: Database, settings: Settings, username: str) -> str:
    """It lasts until it is revoked."""
    return _issue(database, settings, username, None)


def authenticate(database: Database, settings: Settings, token: str) -> Caller:
    """Rights are read afresh, so a change to an account applies to tokens already given out."""
    try:
        claims = _decode(settings, token, verify_exp=True)
    except jwt.ExpiredSignatureError:
        raise UnauthorizedUserError("Your token has expired. Log in again.") from None
    except jwt.InvalidTokenError:
        raise UnauthorizedUserError("Your token is invalid. Log in again.") from None
    with database.transaction() as session:
        query = select(UserRow).join(TokenRow).where(TokenRow.id == UUID(claims["jti"]))
        row = session.scalar(query)
        if row is None:
            raise UnauthorizedUserError("Your token was revoked. Log in again.")
        return Caller(User.of(row, settings), claims["application"], token)


def issued_to(settings: Settings, token: str) -> str:
    """Whose it is or was, even if it no longer counts. Empty for what this cluster never signed."""
    try:
        return str(_decode(settings, token, verify_exp=False)["username"])
    except jwt.InvalidTokenError:
        return ""


def get_all(database: Database, settings: Settings, username: str) -> list[str]:
    alive = or_(TokenRow.expires_at.is_(None), TokenRow.expires_at > utc_now())
    query = select(TokenRow).where(TokenRow.username == username, alive)
    with database.transaction() as session:
        rows = session.scalars(query.order_by(TokenRow.issued_at, TokenRow.id))
        return [_encode(settings, row) for row in rows]


def revoke(database: Database, settings: Settings, token: str, by: User) -> None:
    try:
        claims = _decode(settings, token, verify_exp=False)
    except jwt.InvalidTokenError:
        raise NoTokenError("That is not a token of this cluster.") from None
    if claims["username"] != by.name and not by.is_admin:
        raise ForbiddenUserError("Only an admin can revoke another user's token.")
    with database.transaction() as session:
        session.execute(delete(TokenRow).where(TokenRow.id == UUID(claims["jti"])))


def signing_key(settings: Settings, purpose: str) -> bytes:
    """A key for each purpose, so that what is signed for one never passes for another."""
    secret = settings.token_secret.get_secret_value()
    return hmac.digest(secret.encode(), purpose.encode(), "sha256")


def _issue(database: Database, settings: Settings, username: str, seconds: int | None) -> str:
    now = utc_now()
    row = TokenRow(
        id=uuid4(),
        username=username,
        is_application=seconds is None,
        issued_at=now,
        expires_at=None if seconds is None else now + timedelta(seconds=seconds),
    )
    owned = TokenRow.username == username
    with database.transaction() as session:
        require_enabled(user_row(session, username, lock=True))
        session.execute(delete(TokenRow).where(owned, TokenRow.expires_at < now))
        held = session.execute(select(func.count()).where(owned, TokenRow.is_application))
        if row.is_application and held.scalar_one() >= MAX_APPLICATION_TOKENS:
            raise InvalidParametersError(
                f"You have {MAX_APPLICATION_TOKENS} application tokens. Revoke one first."
            )
        session.add(row)
    return _encode(settings, row)


def _encode(settings: Settings, row: TokenRow) -> str:
    """The same row always gives the same token, so tokens can be listed without being stored."""
    claims: dict[str, Any] = {
        "jti": row.id.hex,
        "username": row.username,
        "application": row.is_application,
        "iat": int(row.issued_at.timestamp()),
    }
    if row.expires_at is not None:
        claims["exp"] = int(row.expires_at.timestamp())
    return jwt.encode(claims, signing_key(settings, "user token"), ALGORITHM)


def _decode(settings: Settings, token: str, *, verify_exp: bool) -> dict[str, Any]:
    key = signing_key(settings, "user token")
    # A clock that is set back must not make fresh tokens invalid.
    return jwt.decode(token, key, [ALGORITHM], {"verify_exp": verify_exp, "verify_iat": False})
