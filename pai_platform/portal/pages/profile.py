"""The visitor's own account: its details, its password and its tokens."""

from dataclasses import dataclass, field
from http import HTTPStatus
from typing import Self

import jwt
from fastapi import APIRouter, Response

from pai_platform.portal.failures import PageError
from pai_platform.portal.i18n import _
from pai_platform.portal.pages.login import new_token
from pai_platform.portal.rendering import link
from pai_platform.portal.visit import SESSION, Member, Visit, redirect

router = APIRouter(prefix="/profile")


@dataclass(frozen=True)
class Token:
    """Pages and addresses name it by its id, which opens nothing."""

    id: str
    is_application: bool
    issued_at: int
    expires_at: int | None
    secret: str = field(repr=False)

    @classmethod
    def read(cls, secret: str) -> Self:
        claims = jwt.decode(secret, options={"verify_signature": False})
        expires_at = claims["exp"] * 1000 if "exp" in claims else None
        return cls(claims["jti"], claims["application"], claims["iat"] * 1000, expires_at, secret)


@router.get("")
async def show_profile(visit: Member, made: str = "") -> Response:
    return await _page(visit, made=made)


@router.post("/email")
async def change_email(visit: Member) -> Response:
    email = (await visit.form()).get("email", "").strip()
    try:
        await _update(visit, email=email)
    except PageError as failure:
        return await _refused(visit, "email", failure, email=email)
    return visit.done("/profile", _("Your email address is saved."))


@router.post("/password")
async def change_password(visit: Member) -> Response:
    form = await visit.form()
    old, new, again = (form.get(name, "") for name in ("old", "new", "again"))
    if new != again:
        failure = PageError(HTTPStatus.BAD_REQUEST, _("This differs from the new password."))
        return await _refused(visit, "again", failure)
    try:
        await _update(visit, oldPassword=old, newPassword=new)
    except PageError as failure:
        if failure.code == "IncorrectPasswordError":
            failure.message = _("This is not your current password.")
            return await _refused(visit, "old", failure)
        return await _refused(visit, "new", failure)
    # The change has ended every login, this one too.
    token = await new_token(visit, visit.account["username"], new)
    response = visit.done("/profile", _("Your password is changed, and your other logins ended."))
    visit.set_cookie(response, SESSION, token, visit.settings.token_lifetime_seconds)
    return response


@router.post("/tokens")
async def make_token(visit: Member) -> Response:
    made = Token.read((await visit.backend.call("POST", "/tokens/application"))["token"])
    return redirect(link("/profile", made=made.id) + "#tokens")


@router.post("/tokens/{wanted}/revoke")
async def revoke_token(visit: Member, wanted: str) -> Response:
    for token in await _tokens(visit):
        if token.id == wanted:
            await visit.backend.call("DELETE", f"/tokens/{token.secret}")
            return visit.done("/profile", _("The token is revoked."))
    raise PageError(HTTPStatus.NOT_FOUND, _("You have no such token."))


async def _page(visit: Visit, failure: PageError | None = None, **given: object) -> Response:
    values = {"made": "", "errors": {}, "email": visit.account["email"], **given}
    current = Token.read(visit.cookie(SESSION))
    return visit.page(
        "profile.html", failure, tokens=await _tokens(visit), current=current, **values
    )


async def _refused(visit: Visit, name: str, failure: PageError, **typed: str) -> Response:
    if failure.status not in (HTTPStatus.BAD_REQUEST, HTTPStatus.TOO_MANY_REQUESTS):
        raise failure
    return await _page(visit, failure, errors={name: failure.message}, **typed)


async def _update(visit: Visit, **changes: str) -> None:
    data = {"username": visit.username, **changes}
    await visit.backend.call("PUT", "/users/me", json={"data": data})


async def _tokens(visit: Visit) -> list[Token]:
    found = await visit.backend.call("GET", "/tokens")
    return [Token.read(secret) for secret in reversed(found["tokens"])]
