"""How the library tells the command line what it is doing, without printing."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from pai_formats.problems import Problem


class Progress:
    """Hears nothing. The command line's subclass shows it all. Any thread may call any method."""

    @contextmanager
    def step(self, title: str) -> Iterator[None]:
        """A piece of work, ticked off or crossed out when it ends. Steps may overlap."""
        yield

    @contextmanager
    def transfer(self, title: str, total_bytes: int | None) -> Iterator[Callable[[int], None]]:
        """Bytes on the move. Call the yielded function with each chunk's size."""
        yield lambda _size: None

    def note(self, text: str) -> None:
        """Something the admin should know."""

    def warn(self, problem: Problem) -> None:
        """A problem that does not stop the work."""
