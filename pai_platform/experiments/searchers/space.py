"""The points of a search space, and the hyperparameters that they stand for."""

import math
from collections.abc import Sequence
from fractions import Fraction
from random import Random
from typing import Any, NamedTuple

from pai_formats.experiments.model import Choice, Constant, Hyperparameter, Range

Point = list[float]
"""For each hyperparameter that varies: its value, its exponent, or the position of its choice."""


class Result(NamedTuple):
    point: Point
    score: float | None
    """Lower is better. None while the trial runs."""


class Space:
    def __init__(self, leaves: Sequence[Hyperparameter]) -> None:
        self._leaves = leaves
        self.axes = [leaf for leaf in leaves if not isinstance(leaf, Constant)]

    def random_point(self, random: Random) -> Point:
        return [_drawn(axis, random) for axis in self.axes]

    def grid_point(self, number: int) -> Point:
        """The last axis turns fastest. No other point is worked out."""
        point: Point = []
        for axis in reversed(self.axes):
            number, position = divmod(number, axis.count)
            point.append(position if isinstance(axis, Choice) else _spaced(axis, position))
        return point[::-1]

    def hyperparameters(self, point: Point) -> dict[str, Any]:
        coordinates = iter(point)
        values: dict[str, Any] = {}
        for leaf in self._leaves:
            group = values
            for name in leaf.path[:-1]:
                group = group.setdefault(name, {})
            is_constant = isinstance(leaf, Constant)
            group[leaf.path[-1]] = _value(leaf, 0 if is_constant else next(coordinates))
        return values


def _value(leaf: Hyperparameter, coordinate: float) -> Any:
    if isinstance(leaf, Constant):
        return leaf.val
    if isinstance(leaf, Choice):
        return leaf.vals[int(coordinate)]
    if leaf.base:
        return math.pow(leaf.base, coordinate)
    return int(coordinate) if leaf.type == "int" else float(coordinate)


def _drawn(axis: Choice | Range, random: Random) -> float:
    if isinstance(axis, Choice):
        return random.randrange(axis.count)
    if axis.type == "int":
        return random.randint(int(axis.minval), int(axis.maxval))
    return min(random.uniform(axis.minval, axis.maxval), axis.maxval)


def _spaced(axis: Range, position: int) -> float:
    # In the decimals that were typed, so that the middle of 0.1 and 0.5 is 0.3.
    low, high = Fraction(str(axis.minval)), Fraction(str(axis.maxval))
    half = Fraction(1, 2)
    exact = low + (high - low) * (Fraction(position, axis.count - 1) if axis.count > 1 else half)
    if axis.type != "int":
        return float(exact)
    # Determined rounds halves away from zero, and Python's `round` does not.
    return math.floor(exact + half) if exact >= 0 else math.ceil(exact - half)
