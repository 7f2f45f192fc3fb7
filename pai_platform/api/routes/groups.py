"""Groups. OpenPAI keeps a group's rights in `extension.acls`."""

from dataclasses import replace

from pydantic import ConfigDict

from pai_platform import accounts
from pai_platform.accounts import Group
from pai_platform.api.access import Admin, AnyToken
from pai_platform.api.dependencies import DatabaseDep, SettingsDep
from pai_platform.api.wire import Done, Name, ShortText, Wire, new_router

router = new_router("groups")


class Rights(Wire):
    admin: bool = False
    virtual_clusters: tuple[str, ...] = ()


class Extension(Wire):
    model_config = ConfigDict(extra="allow")

    acls: Rights | None = None


class GroupFields(Wire):
    groupname: Name
    description: ShortText | None = None
    external_name: ShortText | None = None
    extension: Extension | None = None

    @classmethod
    def of(cls, group: Group) -> "GroupFields":
        rights = Rights(admin=group.grants_admin, virtual_clusters=group.virtual_clusters)
        # A virtual cluster's group has its name, which need not be one that the API would take.
        return cls.model_construct(
            groupname=group.name,
            description=group.description,
            external_name=group.external_name,
            extension=Extension.model_validate({**group.extension, "acls": rights}),
        )

    def applied_to(self, group: Group) -> Group:
        if self.description is not None:
            group = replace(group, description=self.description)
        if self.external_name is not None:
            group = replace(group, external_name=self.external_name)
        if self.extension is None:
            return group
        if acls := self.extension.acls:
            group = replace(group, grants_admin=acls.admin, virtual_clusters=acls.virtual_clusters)
        return replace(group, extension=self.extension.model_extra or {})


class GroupUpdate(Wire):
    data: GroupFields


class Member(Wire):
    username: str
    cluster_admin: bool


@router.get("")
def list_groups(_: AnyToken, database: DatabaseDep) -> list[GroupFields]:
    return [GroupFields.of(group) for group in accounts.groups.get_all(database)]


@router.post("", status_code=201)
def create_group(body: GroupFields, _: Admin, database: DatabaseDep, settings: SettingsDep) -> Done:
    accounts.groups.create(database, settings, body.applied_to(Group(body.groupname)))
    return Done(message=f"Group {body.groupname} is created.")


@router.put("", status_code=201)
def update_group(body: GroupUpdate, _: Admin, database: DatabaseDep, settings: SettingsDep) -> Done:
    """Changes the fields that are given."""
    group = accounts.groups.get(database, body.data.groupname)
    accounts.groups.replace(database, settings, body.data.applied_to(group))
    return Done(message=f"Group {group.name} is updated.")


@router.get("/{group}")
def read_group(group: str, _: AnyToken, database: DatabaseDep) -> GroupFields:
    return GroupFields.of(accounts.groups.get(database, group))


@router.delete("/{group}", status_code=201)
def remove_group(group: str, _: Admin, database: DatabaseDep, settings: SettingsDep) -> Done:
    accounts.groups.remove(database, settings, group)
    return Done(message=f"Group {group} is removed.")


@router.get("/{group}/userlist")
def list_members(
    group: str, _: Admin, database: DatabaseDep, settings: SettingsDep
) -> list[Member]:
    users = accounts.groups.members(database, settings, group)
    return [Member(username=user.name, cluster_admin=user.is_admin) for user in users]
