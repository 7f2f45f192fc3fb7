"""The next release of paictl: a copy with a migration, and a change to the storage mount."""

import shutil
import sys

from alembic.script import ScriptDirectory

from pai_management.release import own_release
from tests.support.installs import PROJECT

NEW_COLUMN = "added_by_the_next_release"
NEXT_VERSION = f"{int(own_release().partition('.')[0]) + 1}.0.0"

_PACKAGES = ("pai_client", "pai_formats", "pai_management", "pai_platform", "service_templates")
_MIGRATION = """\
import sqlalchemy as sa
from alembic import op

revision, down_revision = "next", {head!r}


def upgrade():
    op.add_column("jobs", sa.Column({column!r}, sa.Text))
"""


def add_migration(migrations):
    head = ScriptDirectory(str(migrations)).get_current_head()
    (migrations / "versions/next.py").write_text(_MIGRATION.format(head=head, column=NEW_COLUMN))


def make_next_release(folder):
    """Returns its command. Python looks beside the script first, for packages and for versions."""
    for name in _PACKAGES:
        shutil.copytree(PROJECT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(PROJECT / "paictl.py", folder)
    add_migration(folder / "pai_platform/store/migrations")
    with (folder / "service_templates/storage/mount.sh").open("a") as script:
        script.write(f"# As of {NEXT_VERSION}.\n")
    metadata = folder / f"paictl-{NEXT_VERSION}.dist-info/METADATA"
    metadata.parent.mkdir()
    metadata.write_text(f"Metadata-Version: 2.1\nName: paictl\nVersion: {NEXT_VERSION}\n")
    return (sys.executable, str(folder / "paictl.py"))
