"""Users, in API v1."""

from pai_platform import accounts
from pai_platform.accounts.users import Changes
from pai_platform.api import auditing
from pai_platform.api.access import Admin, Person, require_admin
from pai_platform.api.dependencies import DatabaseDep, SettingsDep
from pai_platform.api.routes import users
from pai_platform.api.storage_threads import ThreadsDep
from pai_platform.api.wire import Done, Name, NewPassword, Wire, comma_list, new_router
from pai_platform.errors import NoVirtualClusterError

router = new_router("users, v1")
router.get("/{user}")(users.read_user)


class StoredUser(Wire):
    """OpenPAI shows these as it stored them: all strings."""

    username: str
    admin: str
    virtual_cluster: str


class Username(Wire):
    username: Name


class UserToPut(Username):
    password: NewPassword
    admin: bool | None = None
    modify: bool


class VirtualClusterNames(Wire):
    virtual_clusters: str


@router.get("")
def list_users(_: Admin, database: DatabaseDep, settings: SettingsDep) -> list[StoredUser]:
    return [
        StoredUser(
            username=user.name,
            admin=str(user.is_admin).lower(),
            virtual_cluster=",".join(user.virtual_clusters),
        )
        for user in accounts.users.get_all(database, settings)
    ]


@router.put("", status_code=201)
def put_user(body: UserToPut, caller: Person, database: DatabaseDep, settings: SettingsDep) -> Done:
    """Creates a user or, with `modify`, changes one. Anyone may change their own password."""
    auditing.note(action="update_user" if body.modify else "create_user")
    if not body.modify or body.admin or body.username != caller.user.name:
        require_admin(caller)
    write = accounts.users.update if body.modify else accounts.users.create
    write(database, settings, body.username, Changes(password=body.password, is_admin=body.admin))
    return users.updated(body.username)


@router.delete("")
async def remove_user(
    body: Username, admin: Admin, database: DatabaseDep, settings: SettingsDep, threads: ThreadsDep
) -> Done:
    return await users.remove_user(body.username, admin, database, settings, threads)


@router.put("/{user}/virtualClusters", status_code=201)
def set_virtual_clusters(
    user: str, body: VirtualClusterNames, _: Admin, database: DatabaseDep, settings: SettingsDep
) -> Done:
    changes = Changes(virtual_clusters=comma_list(body.virtual_clusters))
    try:
        accounts.users.update(database, settings, user, changes)
    except NoVirtualClusterError as error:
        raise error.as_bad_request() from None
    return users.updated(user)
