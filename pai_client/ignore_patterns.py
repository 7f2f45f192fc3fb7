"""The lines of a .gitignore, matched as git matches them.

pathspec is no substitute: it lets a line about a folder speak for all that is in it, so that
`*`, `!*/`, `!*.py` would keep every file below the top.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from pai_formats.documents import read_text
from pai_formats.problems import PaiError, Problem

_MEMBER = re.compile(r"\[:(\w++):\]|(\\.|.)(?:-(\\.|.))?")
# A set that is never closed takes the rest of the line.
_TOKEN = re.compile(r"\\.|\*+|\[[!^]?+\]?+(?:\[:\w++:\]|\\.|[^\]])*+(?P<closed>\])?|.")
_CLASSES = {
    "alnum": "0-9A-Za-z",
    "alpha": "A-Za-z",
    "blank": r" \t",
    "cntrl": r"\0-\x1f\x7f",
    "digit": "0-9",
    "graph": "!-~",
    "lower": "a-z",
    "print": " -~",
    "upper": "A-Z",
    "punct": r"!-/:-@\[-`{-~",
    "space": r" \t\n\r",
    "xdigit": "0-9A-Fa-f",
}
_NOTHING = "(?!)"

Step = re.Pattern[str] | None
"""What one name of a path must match. None is `**`, for any number of names."""


@dataclass(frozen=True)
class Pattern:
    steps: tuple[Step, ...]
    is_anchored: bool
    only_folders: bool
    leaves_out: bool

    def matches(self, names: Sequence[str], is_folder: bool) -> bool:
        """The path itself. What is said of the folders above it does not count."""
        last = self.steps[-1]
        if (self.only_folders and not is_folder) or (last and not last.fullmatch(names[-1])):
            return False
        return not self.is_anchored or self._fits(names[:-1], self.steps[:-1])

    def covers(self, folder: Sequence[str]) -> bool:
        """The folder, or all that is in it, as `data/**` does."""
        return self.matches(folder, True) or (
            self.steps[-1] is None and self.matches([*folder, ""], False)
        )

    def _fits(self, names: Sequence[str], steps: Sequence[Step]) -> bool:
        # Following every way at once keeps many `**` from costing exponential time.
        reached = {0}
        for step in steps if self.steps[-1] else (*steps, None):
            if step is None:
                reached = set(range(min(reached), len(names) + 1))
            else:
                reached = {n + 1 for n in reached if n < len(names) and step.fullmatch(names[n])}
            if not reached:
                return False
        return len(names) in reached


def read_patterns(file: Path) -> list[Pattern]:
    return [_pattern(line) for _, line in pattern_lines(file)]


def pattern_lines(file: Path) -> Iterator[tuple[str, str]]:
    """Each line that says something, after its place."""
    for number, typed in enumerate(read_text(file).split("\n"), 1):
        line = typed.rstrip()
        if line.startswith("#") or line in ("", "!"):
            continue
        if (len(line) - len(line.rstrip("\\"))) % 2:
            if line == typed:
                # git passes over it, but then what it was meant to keep at home would be sent.
                fix = "Write `/` after a folder's name, on Windows too."
                raise PaiError(Problem("This line ends in a backslash.", fix, f"{file}:{number}"))
            line = typed[: len(line) + 1]
        yield f"{file}:{number}", line


def _pattern(line: str) -> Pattern:
    glob = line.removeprefix("!").removesuffix("/")
    names: list[list[re.Match[str]]] = [[]]
    for token in _TOKEN.finditer(glob.removeprefix("/")):
        if token[0] in ("/", "\\/"):
            names.append([])
        else:
            names[-1].append(token)
    return Pattern(tuple(map(_step, names)), "/" in glob, line.endswith("/"), line[0] != "!")


def _step(tokens: Sequence[re.Match[str]]) -> Step:
    if len(tokens) == 1 and tokens[0][0].startswith("**"):
        return None
    between_stars = [""]
    for token in tokens:
        if token[0].startswith("*"):
            between_stars.append("")
        else:
            between_stars[-1] += _one_character(token)
    first, *others = between_stars
    # The first place that fits is as good as any, so there is no need to try others.
    middle = "".join(f"(?>.*?{part})" for part in others[:-1])
    return re.compile(first + middle + (f".*{others[-1]}" if others else ""), re.DOTALL)


def _one_character(token: re.Match[str]) -> str:
    text = token[0]
    if text.startswith("["):
        return _set(text[1:-1]) if token["closed"] else _NOTHING
    return "." if text == "?" else re.escape(text[-1])


def _set(inside: str) -> str:
    is_negated = inside.startswith(("!", "^"))
    members = ""
    for name, low, high in _MEMBER.findall(inside[is_negated:]):
        if not name:
            first, last = low[-1], max(low[-1], high[-1:])
            members += f"{re.escape(first)}-{re.escape(last)}"
        elif name in _CLASSES:
            members += _CLASSES[name]
        else:
            return _NOTHING
    return f"[{'^' * is_negated}{members}]"
