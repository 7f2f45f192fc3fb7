"""What a benchmark reports, and how that is printed."""

import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Target:
    """A bound on our figure, as a multiple of the peer's."""

    most: float
    wording: str

    @classmethod
    def at_most(cls, times: float) -> "Target":
        return cls(times, f"at most {times:g}")

    @classmethod
    def faster(cls, times: float) -> "Target":
        return cls(1 / times, f"at most {1 / times:.2g} ({times:g} times faster)")


@dataclass(frozen=True)
class Comparison:
    """One figure of each side for each run. Less is better."""

    work: str
    ours: Sequence[float]
    peer: str
    theirs: Sequence[float]
    target: Target
    unit: str = "s"

    heading = ("Work", "paictl", "Beside", "That took", "Ratio", "Target", "Met")

    def cells(self) -> tuple[str, ...]:
        ratio = statistics.median(self.ours) / statistics.median(self.theirs)
        return (
            self.work,
            spread(self.ours, self.unit),
            self.peer,
            spread(self.theirs, self.unit),
            f"{ratio:.2f}",
            self.target.wording,
            "yes" if ratio <= self.target.most else "no",
        )


@dataclass(frozen=True)
class Cost:
    size: str
    seconds: float
    megabytes: float
    """The peak resident memory of paictl's own process."""

    def __str__(self) -> str:
        return f"{self.size}: {_rounded(self.seconds)} s, {self.megabytes:.0f} MB"


@dataclass(frozen=True)
class Growth:
    work: str
    usual: Cost
    tenfold: Cost

    heading = ("Work", "Usual size", "Ten times that", "Time grew by", "Memory grew by")

    def cells(self) -> tuple[str, ...]:
        return (
            self.work,
            str(self.usual),
            str(self.tenfold),
            f"{self.tenfold.seconds / self.usual.seconds:.1f}",
            f"{self.tenfold.megabytes / self.usual.megabytes:.1f}",
        )


@dataclass(frozen=True)
class Profile:
    """Where the time of one run went."""

    work: str
    seconds_by_part: Sequence[tuple[str, float]]

    heading = ("Work", "Where the seconds went")

    def cells(self) -> tuple[str, ...]:
        parts = (f"{part} {_rounded(seconds)}" for part, seconds in self.seconds_by_part)
        return self.work, "; ".join(parts)


Figure = Comparison | Growth | Profile


def tables(figures: Sequence[Figure]) -> str:
    """In Markdown, one for each kind of figure."""
    rows: dict[tuple[str, ...], list[str]] = {}
    for figure in figures:
        rows.setdefault(figure.heading, []).append(row(figure.cells()))
    return "\n\n".join(
        "\n".join([row(heading), "|---" * len(heading) + "|", *lines])
        for heading, lines in rows.items()
    )


def row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"


def spread(values: Sequence[float], unit: str = "s") -> str:
    median = f"{_rounded(statistics.median(values))} {unit}"
    if min(values) == max(values):
        return median
    return f"{median} ({_rounded(min(values))} to {_rounded(max(values))})"


def _rounded(value: float) -> str:
    return f"{value:.3g}" if value < 1000 else f"{value:,.0f}"
