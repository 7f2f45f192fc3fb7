"""paictl's own files on the admin's machine."""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

from pai_client.local_files import staged_file, write_atomically, writing_to

__all__ = [
    "cache_folder",
    "commands_folder",
    "read_note",
    "staged_file",
    "write_atomically",
    "write_note",
    "writing_to",
]

T = TypeVar("T")


def cache_folder() -> Path:
    """Everything below it can be fetched or built again."""
    if chosen := os.environ.get("PAICTL_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "paictl"


def commands_folder() -> Path:
    system_wide = Path("/usr/local/bin")
    return system_wide if os.access(system_wide, os.W_OK) else Path.home() / ".local/bin"


def write_note(path: Path, version: int, **values: object) -> None:
    """A note is something that paictl remembers, and can do without."""
    write_atomically(path, json.dumps({"format": version, **values}))


def read_note(path: Path, version: int, parse: Callable[[dict[str, Any]], T]) -> T | None:
    """None if it is missing, damaged, or of another format."""
    try:
        stored = json.loads(path.read_bytes())
        return parse(stored) if stored["format"] == version else None
    except (OSError, ValueError, LookupError, TypeError):
        return None
