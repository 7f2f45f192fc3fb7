"""paictl's own files on the admin's machine."""

import os
import tempfile
from pathlib import Path


def cache_folder() -> Path:
    """Everything below it can be fetched or built again."""
    if chosen := os.environ.get("PAICTL_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "paictl"


def write_atomically(path: Path, text: str, mode: int = 0o600) -> None:
    """Readers see the old file or the new one, and nobody sees a secret before its mode is set."""
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor, staged = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with os.fdopen(descriptor, "w", encoding="utf-8") as file:
            file.write(text)
            os.fchmod(descriptor, mode)
        Path(staged).replace(path)
    finally:
        Path(staged).unlink(missing_ok=True)
