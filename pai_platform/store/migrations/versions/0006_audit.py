"""The audit log."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    texts = ("username", "address", "action", "target", "detail", "outcome", "error")
    op.create_table(
        "audit_entries",
        sa.Column("id", sa.BigInteger, sa.Identity()),
        sa.Column("at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("is_anonymous", sa.Boolean, nullable=False),
        *(sa.Column(name, sa.Text, nullable=False) for name in texts),
        sa.Column("count", sa.BigInteger, nullable=False),
        sa.Column("tally", sa.Text),
        sa.PrimaryKeyConstraint("id", name="pk_audit_entries"),
        sa.UniqueConstraint("tally", name="uq_audit_entries_tally"),
    )
    op.create_index("ix_audit_entries_at", "audit_entries", ["at"])
    op.create_index("ix_audit_entries_username", "audit_entries", ["username", "id"])
    op.create_index("ix_audit_entries_action", "audit_entries", ["action", "id"])
