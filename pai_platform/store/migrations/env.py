"""Alembic's entry point. `Database.migrate` supplies the connection and its transaction."""

from alembic import context

from pai_platform.store.base import Base

# The metadata lends its naming convention to the constraints that migrations make.
context.configure(connection=context.config.attributes["connection"], target_metadata=Base.metadata)
context.run_migrations()
