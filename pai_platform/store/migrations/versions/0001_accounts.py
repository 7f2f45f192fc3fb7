"""Users, groups and tokens."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import ARRAY, JSONB

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "groups",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("description", sa.Text, nullable=False),
        sa.Column("external_name", sa.Text, nullable=False),
        sa.Column("grants_admin", sa.Boolean, nullable=False),
        sa.Column("virtual_clusters", ARRAY(sa.Text), nullable=False),
        sa.Column("extension", JSONB, nullable=False),
    )
    op.create_table(
        "users",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("uid", sa.Integer, sa.Identity(start=10000), nullable=False, unique=True),
        sa.Column("quota_bytes", sa.BigInteger),
        sa.Column("used_bytes", sa.BigInteger, nullable=False),
        sa.Column("email", sa.Text, nullable=False),
        sa.Column("is_disabled", sa.Boolean, nullable=False),
        sa.Column("password_hash", sa.Text),
        sa.Column("configured_password_hash", sa.Text),
        sa.Column("oidc_subject", sa.Text, unique=True),
        sa.Column("extension", JSONB, nullable=False),
    )
    op.create_table(
        "memberships",
        sa.Column("username", sa.Text, _belongs_to("users.name"), primary_key=True),
        sa.Column("groupname", sa.Text, _belongs_to("groups.name"), primary_key=True),
    )
    op.create_table(
        "tokens",
        sa.Column("id", sa.Uuid, primary_key=True),
        sa.Column("username", sa.Text, _belongs_to("users.name"), nullable=False, index=True),
        sa.Column("is_application", sa.Boolean, nullable=False),
        sa.Column("issued_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("expires_at", sa.DateTime(timezone=True)),
    )
    op.create_table(
        "virtual_clusters",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("capacity", sa.Double, nullable=False),
        sa.Column("max_capacity", sa.Double, nullable=False),
        sa.Column("description", sa.Text, nullable=False),
        sa.Column("pool", sa.Text, nullable=False),
        sa.Column("is_disabled", sa.Boolean, nullable=False),
    )


def _belongs_to(column: str) -> sa.ForeignKey:
    return sa.ForeignKey(column, ondelete="CASCADE")
