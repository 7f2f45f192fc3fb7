"""`cluster upgrade`: a newer Kubernetes for a running cluster. Start reading at `upgrading.py`."""

from pai_management.upgrade.planning import Options, Plan
from pai_management.upgrade.upgrading import Upgrade, open_upgrade, usual_backup_folder

__all__ = ["Options", "Plan", "Upgrade", "open_upgrade", "usual_backup_folder"]
