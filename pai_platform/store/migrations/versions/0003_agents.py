"""A row of `nodes` becomes an agent: a machine, or a part of one."""

from typing import Any

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import JSONB

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    # The controller puts the true values there in its first pass.
    added: list[tuple[str, Any, str]] = [
        ("machine", sa.Text, "name"),
        ("address", sa.Text, "''"),
        ("slot_type", sa.Text, "CASE WHEN gpus > 0 THEN 'cuda' ELSE 'cpu' END"),
        ("cards", JSONB, "'[]'"),
        ("is_draining", sa.Boolean, "false"),
        ("registered_at", sa.DateTime(timezone=True), "now()"),
    ]
    for name, kind, value in added:
        op.add_column("nodes", sa.Column(name, kind))
        op.execute(f"UPDATE nodes SET {name} = {value}")
        op.alter_column("nodes", name, nullable=False)
