"""What OpenPAI's routes for users lack: importing, disabling, and foreseeing a removal."""

from typing import Annotated

from pydantic import Field

from pai_formats.rosters import MAX_USERS
from pai_platform import accounts, storage
from pai_platform.accounts.importing import Newcomer
from pai_platform.api import auditing
from pai_platform.api.access import Admin
from pai_platform.api.dependencies import DatabaseDep, SettingsDep
from pai_platform.api.wire import Done, Wire, new_router
from pai_platform.errors import ForbiddenUserError

router = new_router("users")

Names = Annotated[tuple[str, ...], Field(max_length=100)]


class ListedUser(Wire):
    username: str
    password: str
    email: str = ""
    admin: bool = False
    grouplist: Names = ()
    virtual_cluster: Names = ()


class Import(Wire):
    users: Annotated[list[ListedUser], Field(max_length=MAX_USERS)]
    dry_run: bool = False


class Status(Wire):
    disabled: bool


class Removal(Wire):
    unfinished_jobs: int
    used_bytes: int
    """In the home and the data sets, as last measured."""
    home: str
    """Where it is on the master."""


@router.post("/import", status_code=201)
def import_users(body: Import, _: Admin, database: DatabaseDep, settings: SettingsDep) -> Done:
    """Adds all or nobody. In a refusal, each problem's `where` is an index into `users`."""
    newcomers = [
        Newcomer(u.username, u.password, u.email, u.admin, u.grouplist, u.virtual_cluster)
        for u in body.users
    ]
    if body.dry_run:
        auditing.leave_out()
        accounts.importing.check(database, settings, newcomers)
        return Done(message="All can be added.")
    accounts.importing.add_all(database, settings, newcomers)
    groups = {each.name: " ".join(sorted(each.all_groups)) for each in newcomers}
    auditing.note_each({name: f"grouplist={joined}" for name, joined in groups.items()})
    return Done(message="All are added.")


@router.put("/{user}/status")
def set_status(
    user: str, body: Status, caller: Admin, database: DatabaseDep, settings: SettingsDep
) -> Done:
    """Disabling ends all of the user's tokens at once. Their jobs go on."""
    if body.disabled and user == caller.user.name:
        raise ForbiddenUserError("You would lock yourself out. Have another admin disable you.")
    accounts.users.set_disabled(database, settings, user, body.disabled)
    return Done(message=f"User {user} is {'disabled' if body.disabled else 'enabled'}.")


@router.get("/{user}/removal")
def foresee_removal(user: str, _: Admin, database: DatabaseDep, settings: SettingsDep) -> Removal:
    """What the user would leave behind. It is refused if the removal would be."""
    accounts.users.check_removable(database, settings, user)
    return Removal(
        unfinished_jobs=accounts.users.unfinished_jobs(database, user),
        used_bytes=storage.usage_of(database, settings, user).used_bytes,
        home=storage.kept_home(database, settings, user),
    )
