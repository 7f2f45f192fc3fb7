"""Groups. `admingroup`, `default` and one for each virtual cluster are built in."""

from sqlalchemy import select
from sqlalchemy.dialects.postgresql import insert

from pai_platform.accounts.model import ADMIN_GROUP, Group, User
from pai_platform.accounts.rows import check_virtual_clusters, group_row
from pai_platform.errors import ConflictGroupError, ForbiddenUserError
from pai_platform.settings import DEFAULT, Settings
from pai_platform.store import Database
from pai_platform.store.account_tables import GroupRow, UserRow


def built_in_names(settings: Settings) -> set[str]:
    return {ADMIN_GROUP, DEFAULT, *settings.virtual_clusters}


def get(database: Database, name: str) -> Group:
    with database.transaction() as session:
        return Group.of(group_row(session, name))


def get_all(database: Database) -> list[Group]:
    with database.transaction() as session:
        return [Group.of(row) for row in session.scalars(select(GroupRow).order_by(GroupRow.name))]


def members(database: Database, settings: Settings, name: str) -> list[User]:
    with database.transaction() as session:
        query = select(UserRow).where(UserRow.groups.contains(group_row(session, name)))
        return [User.of(row, settings) for row in session.scalars(query.order_by(UserRow.name))]


def create(database: Database, settings: Settings, group: Group) -> None:
    check_virtual_clusters(settings, group.virtual_clusters)
    with database.transaction() as session:
        statement = insert(GroupRow).values(name=group.name).on_conflict_do_nothing()
        if session.scalar(statement.returning(GroupRow.name)) is None:
            raise ConflictGroupError(f"Group name {group.name} already exists.")
        _write(group_row(session, group.name), group)


def replace(database: Database, settings: Settings, group: Group) -> None:
    with database.transaction() as session:
        row = group_row(session, group.name)
        rights = (group.grants_admin, set(group.virtual_clusters))
        if rights != (row.grants_admin, set(row.virtual_clusters)):
            _refuse_built_in(settings, group.name, "its rights cannot be changed")
            check_virtual_clusters(settings, group.virtual_clusters)
        _write(row, group)


def remove(database: Database, settings: Settings, name: str) -> None:
    _refuse_built_in(settings, name, "it cannot be removed")
    with database.transaction() as session:
        session.delete(group_row(session, name))


def _refuse_built_in(settings: Settings, name: str, consequence: str) -> None:
    if name in built_in_names(settings):
        raise ForbiddenUserError(f"Group {name} is built in, so {consequence}.")


def _write(row: GroupRow, group: Group) -> None:
    row.description = group.description
    row.external_name = group.external_name
    row.grants_admin = group.grants_admin
    row.virtual_clusters = list(group.virtual_clusters)
    row.extension = group.extension
