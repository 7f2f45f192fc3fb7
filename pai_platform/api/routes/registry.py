"""Who may do what in the cluster's registry, which believes the tokens given out here."""

import hmac
from base64 import b64decode
from functools import cache
from typing import Annotated

from fastapi import Depends, Query, Request

from pai_formats.images import folder_of
from pai_formats.registry_tokens import LIFETIME_SECONDS, MACHINE_USER, RegistryKeys
from pai_platform import accounts
from pai_platform.accounts import User
from pai_platform.api import auditing
from pai_platform.api.access import AnyToken
from pai_platform.api.dependencies import AddressDep, DatabaseDep, LimiterDep, SettingsDep
from pai_platform.api.wire import Wire, new_router
from pai_platform.errors import IncorrectPasswordError, NoUserError, UnauthorizedUserError

router = new_router("registry")

_keys = cache(RegistryKeys)
_NO_LOGIN = "Give your user name, with your password or an application token."


class RegistryAccount(Wire):
    folder: str
    gateway_port: int


@router.get("")
def read_account(caller: AnyToken, settings: SettingsDep) -> RegistryAccount:
    """The caller's images are named `pai.internal/FOLDER/NAME`. The gateway serves them at /v2/."""
    return RegistryAccount(folder=folder_of(caller.user.name), gateway_port=settings.gateway_port)


def _user_or_machine(
    request: Request,
    database: DatabaseDep,
    settings: SettingsDep,
    limiter: LimiterDep,
    address: AddressDep,
) -> User | None:
    """None for one of the cluster's machines. Docker knows only a name and a password."""
    name, secret = _credentials(request.headers.get("Authorization", ""))
    if name == MACHINE_USER:
        password = _keys(settings.token_secret.get_secret_value()).machine_password
        if not hmac.compare_digest(secret.encode(), password.encode()):
            raise UnauthorizedUserError("The login is stale. Run `paictl service refresh`.")
        return None
    if not name or (secret.startswith("eyJ") and secret.count(".") == 2):
        user = accounts.tokens.authenticate(database, settings, secret).user
    else:
        auditing.note_login(name, by="registry")
        try:
            with limiter.password_check(address, name):
                user = accounts.users.check_password(database, settings, name, secret)
        except (IncorrectPasswordError, NoUserError):
            raise UnauthorizedUserError("The user name or the password is wrong.") from None
    limiter.count_request(f"user {user.name}")
    return user


@router.get("/token", include_in_schema=False)
def issue_token(
    user: Annotated[User | None, Depends(_user_or_machine)],
    settings: SettingsDep,
    scope: Annotated[list[str], Query(default_factory=list, max_length=100)],
) -> dict[str, object]:
    """Docker's protocol: what may not be done is left out of the token, with no error."""
    access: dict[tuple[str, str], set[str]] = {}
    for wanted in " ".join(scope).split():
        kind, _, rest = wanted.partition(":")
        name, _, actions = rest.rpartition(":")
        granted = _rights(user, kind, name).intersection(actions.split(","))
        access.setdefault((kind, name), set()).update(granted)
    keys = _keys(settings.token_secret.get_secret_value())
    token = keys.token(user.name if user else MACHINE_USER, access)
    return {"token": token, "expires_in": LIFETIME_SECONDS}


def _rights(user: User | None, kind: str, name: str) -> set[str]:
    """Everyone reads every image. Only its owner and admins change one."""
    if kind == "repository":
        if user and (user.is_admin or name.startswith(f"{folder_of(user.name)}/")):
            return {"pull", "push", "delete"}
        return {"pull"}
    return {"*"} if user and (kind, name) == ("registry", "catalog") else set()


def _credentials(header: str) -> tuple[str, str]:
    """A bearer token comes with no name."""
    scheme, _, value = header.strip().partition(" ")
    if scheme.lower() == "bearer":
        return "", value.strip()
    try:
        name, colon, secret = b64decode(value).decode().partition(":")
    except ValueError:
        raise UnauthorizedUserError(_NO_LOGIN) from None
    if scheme.lower() != "basic" or not colon or "\0" in name:
        raise UnauthorizedUserError(_NO_LOGIN)
    return name.strip(), secret
