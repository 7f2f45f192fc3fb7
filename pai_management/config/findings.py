"""Problems gathered from several files, so that the admin hears of them all at once."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from pai_formats.problems import PaiError, Problem

_MAX_SHOWN = 100


class ConfigurationError(PaiError):
    """Carries the warnings too: a folder with a placeholder may also have obsolete keys."""

    warnings: tuple[Problem, ...] = ()


@dataclass
class Findings:
    errors: list[Problem] = field(default_factory=list)
    warnings: list[Problem] = field(default_factory=list)

    def refuse(self, where: str, cause: str, fix: str) -> None:
        self.errors.append(Problem(cause, fix, where))

    def warn(self, where: str, cause: str, fix: str) -> None:
        self.warnings.append(Problem(cause, fix, where))

    @contextmanager
    def collecting(self) -> Iterator[None]:
        try:
            yield
        except PaiError as error:
            self.errors.extend(error.problems)

    def failure(self) -> ConfigurationError:
        error = ConfigurationError(*_shortened(self.errors))
        error.warnings = self.shown_warnings()
        return error

    def shown_warnings(self) -> tuple[Problem, ...]:
        return _shortened(self.warnings)


def _shortened(problems: list[Problem]) -> tuple[Problem, ...]:
    distinct = tuple(dict.fromkeys(problems))
    if len(distinct) <= _MAX_SHOWN:
        return distinct
    rest = Problem(f"And {len(distinct) - _MAX_SHOWN:,} more.", "Deal with those above first.")
    return (*distinct[:_MAX_SHOWN], rest)
