"""Faults and warnings gathered from a job file, so that all are reported at once."""

from collections.abc import Iterable
from itertools import islice

from pai_formats.documents import Document, KeyPath, nearest
from pai_formats.problems import PaiError, Problem

_MAX_PROBLEMS = 100
_MAX_GUESSES = 20


class Findings:
    def __init__(self, document: Document) -> None:
        self.document = document
        # Keys of dicts: a command that several roles share is reported once.
        self._faults: dict[Problem, None] = {}
        self._warnings: dict[Problem, None] = {}
        self._guesses = 0

    def refuse(self, path: KeyPath, cause: str, fix: str) -> None:
        self._faults[Problem(cause, fix, self.document.where(path))] = None
        if len(self._faults) == _MAX_PROBLEMS:
            self.conclude()

    def warn(self, path: KeyPath, cause: str, fix: str) -> None:
        if len(self._warnings) < _MAX_PROBLEMS:
            self._warnings[Problem(cause, fix, self.document.where(path))] = None

    def suggest(self, word: str, known: Iterable[str], otherwise: str) -> str:
        """Comparing words is slow, so a file gets only so many guesses, among short names."""
        self._guesses += 1
        if self._guesses > _MAX_GUESSES:
            return otherwise
        guess = nearest(word[:40], [name for name in islice(known, 100) if len(name) <= 40])
        return f"Did you mean `{guess}`?" if guess else otherwise

    def conclude(self) -> tuple[Problem, ...]:
        """The warnings, if there is no fault to raise."""
        if self._faults:
            raise PaiError(*_by_line(self._faults))
        return _by_line(self._warnings)


def _by_line(problems: Iterable[Problem]) -> tuple[Problem, ...]:
    return tuple(sorted(problems, key=lambda problem: (len(problem.where), problem.where)))
