"""Users, in API v2."""

from typing import Annotated, Any

from fastapi import Query
from fastapi.concurrency import run_in_threadpool

from pai_platform import accounts
from pai_platform.accounts import User
from pai_platform.accounts.users import Changes
from pai_platform.api import auditing
from pai_platform.api.access import Admin, AnyToken, Person, require_self_or_admin
from pai_platform.api.dependencies import AddressDep, DatabaseDep, LimiterDep, SettingsDep
from pai_platform.api.storage_threads import ThreadsDep
from pai_platform.api.wire import Done, Name, NewPassword, ShortText, Wire, new_router
from pai_platform.errors import ForbiddenUserError, InvalidParametersError
from pai_platform.settings import Settings
from pai_platform.storage import erase_files, storages_of

router = new_router("users")


class UserInfo(Wire):
    username: str
    admin: bool
    virtual_cluster: list[str]
    grouplist: list[str]
    storage_config: list[str]
    email: str
    extension: dict[str, Any]
    disabled: bool

    @classmethod
    def of(cls, user: User, settings: Settings) -> "UserInfo":
        return cls(
            username=user.name,
            admin=user.is_admin,
            virtual_cluster=list(user.virtual_clusters),
            grouplist=list(user.groups),
            storage_config=list(storages_of(user, settings)),
            email=user.email,
            extension=user.extension,
            disabled=user.is_disabled,
        )


class Profile(Wire):
    username: Name
    email: ShortText | None = None
    extension: dict[str, Any] | None = None


class UserFields(Profile):
    password: NewPassword | None = None
    admin: bool | None = None
    virtual_cluster: list[str] | None = None

    def changes(self) -> Changes:
        return Changes(
            password=self.password,
            email=self.email,
            extension=self.extension,
            is_admin=self.admin,
            virtual_clusters=self.virtual_cluster,
        )


class NewUser(UserFields):
    password: NewPassword


class UserUpdate(Wire):
    data: UserFields


class OwnFields(Profile):
    old_password: ShortText | None = None
    new_password: NewPassword | None = None


class OwnUpdate(Wire):
    data: OwnFields


class Membership(Wire):
    groupname: str


class Memberships(Wire):
    grouplist: list[str]


@router.get("")
def list_users(caller: AnyToken, database: DatabaseDep, settings: SettingsDep) -> list[UserInfo]:
    """Admins see everyone, and others themselves."""
    users = accounts.users.get_all(database, settings) if caller.user.is_admin else [caller.user]
    return [UserInfo.of(user, settings) for user in users]


@router.post("", status_code=201)
def create_user(body: NewUser, _: Admin, database: DatabaseDep, settings: SettingsDep) -> Done:
    accounts.users.create(database, settings, body.username, body.changes())
    return Done(message=f"User {body.username} is created.")


@router.put("", status_code=201)
def update_user(body: UserUpdate, _: Admin, database: DatabaseDep, settings: SettingsDep) -> Done:
    """Changes the fields that are given."""
    accounts.users.update(database, settings, body.data.username, body.data.changes())
    return updated(body.data.username)


@router.get("/me")
def read_own_account(caller: AnyToken, settings: SettingsDep) -> UserInfo:
    return UserInfo.of(caller.user, settings)


@router.put("/me", status_code=201)
def update_own_account(
    body: OwnUpdate,
    caller: Person,
    database: DatabaseDep,
    settings: SettingsDep,
    limiter: LimiterDep,
    address: AddressDep,
) -> Done:
    """A new password needs the old one, and ends all your logins."""
    data, name = body.data, caller.user.name
    if data.username != name:
        raise ForbiddenUserError(f"You are {name}, and this route changes only your own account.")
    if data.new_password is not None:
        if data.old_password is None:
            raise InvalidParametersError("Give oldPassword with newPassword.")
        with limiter.password_check(address, name):
            accounts.users.check_password(database, settings, name, data.old_password)
    changes = Changes(password=data.new_password, email=data.email, extension=data.extension)
    accounts.users.update(database, settings, name, changes)
    return updated(name)


@router.get("/{user}")
def read_user(
    user: str, caller: AnyToken, database: DatabaseDep, settings: SettingsDep
) -> UserInfo:
    require_self_or_admin(caller, user)
    return UserInfo.of(accounts.users.get(database, settings, user), settings)


@router.delete("/{user}")
async def remove_user(
    user: str,
    _: Admin,
    database: DatabaseDep,
    settings: SettingsDep,
    threads: ThreadsDep,
    erase: Annotated[bool, Query(alias="eraseFiles")] = False,
) -> Done:
    """Their home and data sets are kept, unless `eraseFiles` is set. Their jobs must have ended."""
    if erase:
        auditing.note(detail="eraseFiles=true")
        await run_in_threadpool(accounts.users.check_removable, database, settings, user)
        await run_in_threadpool(accounts.users.check_idle, database, user)
        await threads.run(lambda: erase_files(database, settings, user))
    await run_in_threadpool(accounts.users.remove, database, settings, user)
    return Done(message=f"User {user} is removed.")


@router.put("/{user}/group", status_code=201)
def join_group(
    user: str, body: Membership, _: Admin, database: DatabaseDep, settings: SettingsDep
) -> Done:
    accounts.users.update(database, settings, user, Changes(join=body.groupname))
    return updated(user)


@router.delete("/{user}/group", status_code=201)
def leave_group(
    user: str, body: Membership, _: Admin, database: DatabaseDep, settings: SettingsDep
) -> Done:
    accounts.users.update(database, settings, user, Changes(leave=body.groupname))
    return updated(user)


@router.put("/{user}/grouplist", status_code=201)
def set_groups(
    user: str, body: Memberships, _: Admin, database: DatabaseDep, settings: SettingsDep
) -> Done:
    accounts.users.update(database, settings, user, Changes(groups=body.grouplist))
    return updated(user)


def updated(username: str) -> Done:
    return Done(message=f"User {username} is updated.")
