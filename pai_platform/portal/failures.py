"""What the portal shows when it cannot do what was asked."""

from collections.abc import Sequence

from pai_formats.problems import Problem


class PageError(Exception):
    def __init__(
        self, status: int, message: str, code: str = "", problems: Sequence[Problem] = ()
    ) -> None:
        super().__init__(message)
        self.status = status
        self.message = message
        self.code = code
        """The REST server's name for the reason, such as `NoJobError`."""
        self.problems = problems
