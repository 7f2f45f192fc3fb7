"""The accounts that the settings call for, brought up to date at every start."""

import logging

from sqlalchemy import delete, func, select
from sqlalchemy.dialects.postgresql import insert
from sqlalchemy.orm import Session

from pai_platform.accounts import passwords
from pai_platform.accounts.groups import built_in_names
from pai_platform.accounts.model import ADMIN_GROUP
from pai_platform.accounts.rows import group_row, set_password, user_row
from pai_platform.accounts.users import add_row
from pai_platform.settings import DEFAULT, SELF_TEST_USER, Settings
from pai_platform.store import AdvisoryLock, Database
from pai_platform.store.account_tables import GroupRow, UserRow, VirtualClusterRow

logger = logging.getLogger(__name__)


def seed(database: Database, settings: Settings) -> None:
    with database.transaction() as session:
        session.execute(select(func.pg_advisory_xact_lock(AdvisoryLock.SEEDING.value)))
        for name in built_in_names(settings):
            _seed_group(session, name)
        # The configuration takes over an added virtual cluster of the same name.
        configured = VirtualClusterRow.name.in_(settings.virtual_clusters)
        session.execute(delete(VirtualClusterRow).where(configured))
        _seed_admin(session, settings)
        if password := settings.self_test_password.get_secret_value():
            row = _ensure_user(session, SELF_TEST_USER, DEFAULT)
            if not passwords.matches(password, row.password_hash):
                set_password(session, row, passwords.hash_password(password))


def _seed_group(session: Session, name: str) -> None:
    is_admins = name == ADMIN_GROUP
    rights = {"grants_admin": is_admins, "virtual_clusters": [] if is_admins else [name]}
    description = "Admins of the cluster." if is_admins else f"Users of virtual cluster {name}."
    statement = insert(GroupRow).values(name=name, description=description, **rights)
    session.execute(statement.on_conflict_do_update(index_elements=[GroupRow.name], set_=rights))


def _seed_admin(session: Session, settings: Settings) -> None:
    """A password set through the API lasts until the configured one changes."""
    row = _ensure_user(session, settings.admin_username, DEFAULT, ADMIN_GROUP)
    configured = settings.admin_password.get_secret_value()
    if passwords.matches(configured, row.configured_password_hash):
        return
    row.configured_password_hash = passwords.hash_password(configured)
    row.oidc_subject = None
    set_password(session, row, row.configured_password_hash)
    logger.info("The password of %s is now the configured one.", row.name)


def _ensure_user(session: Session, name: str, *groups: str) -> UserRow:
    add_row(session, name)
    row = user_row(session, name)
    row.is_disabled = False
    row.groups = list({*row.groups, *(group_row(session, group) for group in groups)})
    return row
