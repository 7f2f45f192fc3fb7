"""What the platform keeps: tables in PostgreSQL, and files in the artifact store."""

from pai_platform.store.base import Base, utc_now
from pai_platform.store.database import UNREACHABLE, AdvisoryLock, Database

__all__ = ["UNREACHABLE", "AdvisoryLock", "Base", "Database", "utc_now"]
