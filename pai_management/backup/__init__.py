"""A cluster's backups: taking one, looking into one, and restoring from one."""

from pai_management.backup.taking import Backup, take_backup, verify_backup

__all__ = ["Backup", "take_backup", "verify_backup"]
