"""Which files are an experiment's code: Determined's rules, so that its projects upload alike."""

import logging
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from pathspec import GitIgnoreSpec

from pai_client.ignore_patterns import pattern_lines
from pai_client.ignoring import is_environment
from pai_client.packing import Archive, checked_folder, pack_members
from pai_formats.jobs import MAX_CODE_BYTES
from pai_formats.problems import PaiError, Problem

logger = logging.getLogger("pai_client")

_IGNORE_FILE = ".detignore"
BUILT_IN_RULES = (
    *("__pycache__/", "*.py[co]", "*$py.class", ".git/", ".vscode/", ".idea/", ".mypy_cache/"),
    *("/shared_fs", "terraform", "terraform_data", "terraform.tfstate*", "terraform.tfvars*"),
    *(".terraform*", f"/{_IGNORE_FILE}"),
)

Member = tuple[str, Path]


def pack_experiment(
    folder: Path | None, include: Sequence[Path]
) -> AbstractContextManager[Archive]:
    """The folder's contents, and beside them each included file or folder under its own name."""
    where = str(folder or include[0])
    return pack_members(_members(folder, include), where, _IGNORE_FILE, MAX_CODE_BYTES)


def _members(folder: Path | None, include: Sequence[Path]) -> Iterator[Member]:
    names = set()
    for name, path in _contents(folder) if folder else ():
        names.add(name)
        yield name, path
    for given in include:
        path = given.resolve(strict=True)
        top = path.name if given.name in ("", "..") else given.name
        if top in names:
            cause = f"The code already has something called {top}."
            raise PaiError(Problem(cause, "Rename one of the two, or leave it out.", str(given)))
        names.add(top)
        yield top, path
        if path.is_dir():
            yield from ((f"{top}/{name}", inner) for name, inner in _contents(path))


def _contents(folder: Path) -> Iterator[Member]:
    folder = checked_folder(folder)
    return _walk(folder, "", _read_rules(folder / _IGNORE_FILE))


def _read_rules(file: Path) -> GitIgnoreSpec:
    """With pathspec, as Determined reads them."""
    patterns = [*GitIgnoreSpec.from_lines(BUILT_IN_RULES).patterns]
    for where, line in pattern_lines(file) if file.is_file() else ():
        try:
            patterns += GitIgnoreSpec.from_lines([line]).patterns
        except (ValueError, re.error):
            fix = "Check its backslashes, and that each range runs upwards, like `[a-z]`."
            raise PaiError(Problem("This is not a pattern.", fix, where)) from None
    return GitIgnoreSpec(patterns)


def _walk(folder: Path, prefix: str, ignored: GitIgnoreSpec) -> Iterator[Member]:
    for path in sorted(folder.iterdir()):
        name, is_folder = prefix + path.name, path.is_dir()
        if ignored.match_file(f"{name}/" if is_folder else name):
            continue
        if path.is_symlink() and not path.is_file():
            yield name, path  # It may lead to a data set that only the cluster has.
        elif not os.access(path, os.R_OK | os.X_OK * is_folder):
            logger.warning("%s cannot be read, and is left out.", path)
        elif is_folder and not is_environment(path):
            yield name, path
            yield from _walk(path, f"{name}/", ignored)
        elif path.is_file():
            yield name, path.resolve()
