"""Logging in with a password, and managing tokens."""

from typing import Annotated

from pydantic import Field

from pai_platform import accounts
from pai_platform.api import auditing
from pai_platform.api.access import AnyToken, Person
from pai_platform.api.dependencies import AddressDep, DatabaseDep, LimiterDep, SettingsDep
from pai_platform.api.wire import Done, ShortText, Wire, new_router
from pai_platform.errors import NoUserError

authn = new_router("logins")
tokens = new_router("tokens")
v1 = new_router("logins")

DEFAULT_LOGIN_SECONDS = 24 * 3600


class Credentials(Wire):
    username: Annotated[str, Field(max_length=256)]
    password: ShortText
    expiration: Annotated[int, Field(ge=60)] = DEFAULT_LOGIN_SECONDS


class Login(Wire):
    token: str
    user: str
    admin: bool


class Tokens(Wire):
    tokens: list[str]


class ApplicationToken(Wire):
    token: str
    application: bool = True


@v1.post("/token")
@authn.post("/basic/login")
def log_in(
    body: Credentials,
    database: DatabaseDep,
    settings: SettingsDep,
    limiter: LimiterDep,
    address: AddressDep,
) -> Login:
    """`expiration` is in seconds, and is cut to the cluster's limit."""
    username = body.username.strip()
    auditing.note_login(username)
    try:
        with limiter.password_check(address, username):
            user = accounts.users.check_password(database, settings, username, body.password)
    except NoUserError as error:
        raise error.as_bad_request() from None
    token = accounts.tokens.issue_login(database, settings, user.name, body.expiration)
    return Login(token=token, user=user.name, admin=user.is_admin)


@authn.delete("/basic/logout")
def log_out(caller: AnyToken, database: DatabaseDep, settings: SettingsDep) -> Done:
    accounts.tokens.revoke(database, settings, caller.token, by=caller.user)
    return Done(message="Logged out.")


@tokens.get("")
def list_tokens(caller: Person, database: DatabaseDep, settings: SettingsDep) -> Tokens:
    return Tokens(tokens=accounts.tokens.get_all(database, settings, caller.user.name))


@tokens.post("/application")
def create_application_token(
    caller: Person, database: DatabaseDep, settings: SettingsDep
) -> ApplicationToken:
    """A token for scripts. It lasts until it is revoked, and cannot manage accounts or tokens."""
    token = accounts.tokens.issue_application(database, settings, caller.user.name)
    return ApplicationToken(token=token)


@tokens.delete("/{token}")
def revoke_token(token: str, caller: Person, database: DatabaseDep, settings: SettingsDep) -> Done:
    auditing.note(target=accounts.tokens.issued_to(settings, token))
    accounts.tokens.revoke(database, settings, token, by=caller.user)
    return Done(message="The token is revoked.")
