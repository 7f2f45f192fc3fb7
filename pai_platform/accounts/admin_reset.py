"""`python3 -m pai_platform reset-admin`: the way back in, for whoever is root on the master."""

import sys

from sqlalchemy import delete

from pai_platform import audit
from pai_platform.accounts import passwords
from pai_platform.accounts.rows import user_row
from pai_platform.settings import Settings
from pai_platform.store import UNREACHABLE, Database
from pai_platform.store.account_tables import TokenRow


def main(settings: Settings) -> None:
    """Standard input is the new password. All of the admin's tokens end, those of scripts too."""
    password_hash = passwords.hash_password(sys.stdin.buffer.read().decode())
    database, name = Database(settings.database_url.get_secret_value()), settings.admin_username
    try:
        with database.transaction() as session:
            user_row(session, name, lock=True).password_hash = password_hash
            session.execute(delete(TokenRow).where(TokenRow.username == name))
        audit.record(database, audit.Entry(action="reset_admin_password", target=name))
    except UNREACHABLE:
        sys.exit("The database is not answering.")
    print(name)
