"""A cluster's backups: taking one, looking into one, and restoring from one."""

from pai_management.backup.opening import OpenedBackup, open_backup
from pai_management.backup.restoring import Options, Restore, open_restore
from pai_management.backup.taking import Backup, take_backup, verify_backup

__all__ = [
    "Backup",
    "OpenedBackup",
    "Options",
    "Restore",
    "open_backup",
    "open_restore",
    "take_backup",
    "verify_backup",
]
