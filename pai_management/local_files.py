"""paictl's own files on the admin's machine."""

import os
from pathlib import Path

from pai_client.local_files import write_atomically, writing_to

__all__ = ["cache_folder", "commands_folder", "write_atomically", "writing_to"]


def cache_folder() -> Path:
    """Everything below it can be fetched or built again."""
    if chosen := os.environ.get("PAICTL_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "paictl"


def commands_folder() -> Path:
    system_wide = Path("/usr/local/bin")
    return system_wide if os.access(system_wide, os.W_OK) else Path.home() / ".local/bin"
