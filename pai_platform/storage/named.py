"""Who may mount which of the storages that the configuration names."""

from pai_platform.accounts import User
from pai_platform.errors import ForbiddenUserError, NoStorageError
from pai_platform.settings import NamedStorage, Settings


def storages_of(user: User, settings: Settings) -> dict[str, NamedStorage]:
    return {
        name: storage
        for name, storage in settings.storage.named.items()
        if user.is_admin or not storage.groups or set(storage.groups) & set(user.groups)
    }


def find_storage(user: User, settings: Settings, name: str) -> NamedStorage:
    allowed = storages_of(user, settings)
    if name in allowed:
        return allowed[name]
    if closed := settings.storage.named.get(name):
        fix = f"Ask an admin to add you to one of the groups {', '.join(closed.groups)}."
        raise ForbiddenUserError(f"User {user.name} is not allowed to access {name}. {fix}")
    raise NoStorageError(f"Storage {name} is not found. Yours are: {', '.join(allowed) or 'none'}.")
