"""How long an attempt's cards have been idle, and which runs a full disk ended."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    for name in ("idle_since", "idle_seen_at", "idle_warned_at"):
        op.add_column("attempts", sa.Column(name, sa.DateTime(timezone=True)))
    op.add_column("runs", sa.Column("met_full_disk", sa.Boolean))
