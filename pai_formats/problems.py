"""What went wrong, where, and how to fix it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Problem:
    cause: str
    fix: str
    where: str = ""
    """A machine, a service, or `file:line`."""
    detail: str = ""
    """Evidence, such as the last lines of a log."""

    def __str__(self) -> str:
        return f"{self.where}: {self.cause}" if self.where else self.cause


class PaiError(Exception):
    """A failure that the user can act on. Commands print its problems, never a traceback."""

    def __init__(self, *problems: Problem) -> None:
        super().__init__(*problems)
        self.problems = problems

    def __str__(self) -> str:
        return "\n".join(map(str, self.problems))
