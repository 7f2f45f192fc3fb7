"""What a checkpoint is made of. Job images import this: Python 3.7's library is all it has."""

from __future__ import annotations

import json
import re
from typing import Any, Mapping, NamedTuple, Sequence

from pai_formats.problems import PaiError, Problem
from pai_formats.sizes import readable

PART_BYTES = 8 * 2**20
MAX_BYTES = 100 * 2**30
MAX_FILES = 10_000
MAX_PATH_BYTES = 255
MAX_METADATA_BYTES = 2**16

# On Windows, a backslash or a drive's letter would lead out of the folder.
_UNSAFE = re.compile(r"\\|(^|/)(\.{0,2}(/|$)|[A-Za-z]:)")


class SavedFile(NamedTuple):
    path: str
    """Within the checkpoint's folder, with / between the names."""
    size: int
    parts: list[str]
    """The SHA-256 of each `PART_BYTES` of the file."""


def check_files(sizes: Sequence[tuple[str, int]]) -> None:
    """Refuses paths and sizes that could not be stored, or not be restored into any one folder."""
    if not sizes:
        fix = "Write the model into the folder that `checkpoint` gives you."
        raise PaiError(Problem("The checkpoint has no files.", fix))
    if len(sizes) > MAX_FILES:
        cause = f"The checkpoint has more than {MAX_FILES:,} files."
        raise PaiError(Problem(cause, "Pack the small ones into an archive."))
    if sum(size for _, size in sizes) > MAX_BYTES:
        raise too_large()
    for path, _ in sizes:
        if not path.isprintable() or _UNSAFE.search(path) or len(path.encode()) > MAX_PATH_BYTES:
            fix = f"Use a relative path of up to {MAX_PATH_BYTES} bytes, with no backslash."
            raise PaiError(Problem(f"{path!r:.100} cannot be a file of a checkpoint.", fix))
    # Sorted in this form, a path comes just before those that lie under it.
    prefixes = sorted(f"{path}/" for path, _ in sizes)
    for first, following in zip(prefixes, prefixes[1:]):
        if following.startswith(first):
            fix = "Give each file its own name. With several ranks, put the rank in it."
            raise PaiError(Problem(f"The checkpoint has {first[:-1]!r} twice.", fix))


def check_metadata(metadata: Mapping[str, Any]) -> None:
    fix = "Keep it to a few plain values, and save the rest as a file."
    try:
        text = json.dumps(metadata, allow_nan=False)
    except (TypeError, ValueError, RecursionError) as error:
        raise PaiError(Problem(f"The checkpoint's metadata is not JSON: {error}.", fix)) from None
    if len(text) > MAX_METADATA_BYTES:
        cause = f"The checkpoint's metadata is larger than {readable(MAX_METADATA_BYTES)}."
        raise PaiError(Problem(cause, fix))


def too_large() -> PaiError:
    cause = f"The checkpoint is larger than {readable(MAX_BYTES)}."
    return PaiError(Problem(cause, "Save the large files in your home, and their path here."))
