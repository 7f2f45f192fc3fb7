"""Which files of a folder are code: all but what .gitignore and .paiignore leave out."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pai_client.ignore_patterns import Pattern, read_patterns

_IGNORE_FILES = (".gitignore", ".paiignore")
_NEVER_CODE = {".git", "__pycache__"}


@dataclass(frozen=True)
class _Rules:
    folder: Path
    patterns: list[Pattern]

    def verdict(self, path: Path, is_folder: bool) -> bool | None:
        """True to leave it out, False to keep it, None if no rule speaks of it."""
        names = path.relative_to(self.folder).parts
        speaking = (each for each in reversed(self.patterns) if each.matches(names, is_folder))
        return next((each.leaves_out for each in speaking), None)

    def sparing(self, folder: Path) -> "_Rules":
        """Whoever runs from an ignored folder wants its files all the same, but not its `.env`."""
        names = folder.relative_to(self.folder).parts
        covering = [each for each in self.patterns if names and each.covers(names)]
        if not covering or not covering[-1].leaves_out:
            return self
        return _Rules(self.folder, [each for each in self.patterns if not each.covers(names)])


def code_paths(folder: Path) -> Iterator[Path]:
    """Files, links and folders in a fixed order, each folder before its contents."""
    return _walk(folder, _inherited_rules(folder))


def _walk(folder: Path, inherited: list[_Rules]) -> Iterator[Path]:
    rules = inherited + _rules_in(folder, *_IGNORE_FILES)
    for path in sorted(folder.iterdir()):
        is_folder = path.is_dir() and not path.is_symlink()
        if path.name in _NEVER_CODE or _is_ignored(path, is_folder, rules):
            continue
        if is_folder and not is_environment(path):
            yield path
            yield from _walk(path, rules)
        elif path.is_symlink() or path.is_file():
            yield path


def _is_ignored(path: Path, is_folder: bool, rules: list[_Rules]) -> bool:
    """As in git, the nearest file that speaks of the path decides."""
    verdicts = (rule.verdict(path, is_folder) for rule in reversed(rules))
    return next((verdict for verdict in verdicts if verdict is not None), False)


def is_environment(folder: Path) -> bool:
    return (folder / "pyvenv.cfg").is_file() or (folder / "conda-meta").is_dir()


def _inherited_rules(folder: Path) -> list[_Rules]:
    """From the repository's root down: its rules are what keep a `.env` at home."""
    above = [folder, *folder.parents]
    root = next((parent for parent in above if (parent / ".git").exists()), None)
    if root is None:
        return []
    rules = _rules_in(root, ".git/info/exclude")
    for parent in reversed(above[1 : above.index(root) + 1]):
        rules += _rules_in(parent, *_IGNORE_FILES)
    return [rule.sparing(folder) for rule in rules]


def _rules_in(folder: Path, *names: str) -> list[_Rules]:
    files = [folder / name for name in names if (folder / name).is_file()]
    return [_Rules(folder, read_patterns(file)) for file in files]
