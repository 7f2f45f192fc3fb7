"""`--help`, beside a Python that only imports click. A run is seven calls of each, in turns."""

import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.figures import Comparison, Figure, Target
from benchmarks.timing import seconds_of, timed

_FLOOR = (sys.executable, "-c", "import click")


def measure(runs: int) -> Iterator[Figure]:
    for name in ("paictl", "pai"):
        command = (Path(sys.executable).with_name(name), "--help")
        timed(*command)  # It may have to be compiled.
        turns = [(timed(*command), timed(*_FLOOR)) for _ in range(7 * runs)]
        ours, floor = map(seconds_of, zip(*turns, strict=True))
        yield Comparison(f"`{name} --help`", ours, "`import click`", floor, Target.at_most(2))
