"""Adaptive asynchronous successive halving, with the arithmetic of Determined 0.38."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pai_formats.experiments.model import Halving, Searcher


@dataclass(frozen=True)
class Bracket:
    """Trials that compete with each other. Other searchers have one bracket, with no rungs."""

    trials: int
    concurrent: int
    rungs: tuple[int, ...] = ()
    """The times at which they are compared."""
    divisor: float = 1


def brackets_of(searcher: Searcher) -> tuple[Bracket, ...]:
    halving, length = searcher.halving, searcher.length
    if not (halving and length):
        total = searcher.max_trials
        return (Bracket(total, searcher.max_concurrent_trials or total),)
    divisor = halving.divisor
    heights = sorted(_heights(halving, length, searcher.max_trials), reverse=True)
    trials = _trials(heights, divisor, searcher.max_trials)
    concurrent = _concurrent(trials, divisor, searcher.max_concurrent_trials)
    return tuple(
        Bracket(count, at_once, _rungs(height, divisor, length), divisor)
        for height, count, at_once in zip(heights, trials, concurrent, strict=True)
    )


def climb(
    bracket: Bracket,
    scores: Sequence[float],
    time: float,
    score: float,
    rivals_at: Callable[[int], Sequence[float]],
) -> tuple[list[float], bool]:
    """Takes a trial's report up the rungs that it reaches for the first time.

    `scores` are the trial's own so far, and `rivals_at` gives the others' at a rung. Returns its
    scores afterwards, and whether it goes on.
    """
    scores = list(scores)
    for rung in range(len(scores), len(bracket.rungs)):
        if time < bracket.rungs[rung]:
            break
        scores.append(score)
        # One that has diverged ranks last, even if it is the first to arrive.
        if rung == len(bracket.rungs) - 1 or score == math.inf:
            return scores, False
        rivals = rivals_at(rung)
        if sum(rival < score for rival in rivals) >= max(
            int((len(rivals) + 1) / bracket.divisor), 1
        ):
            return scores, False
    return scores, True


def _heights(halving: Halving, length: int, max_trials: int) -> Sequence[int]:
    """The number of rungs in each bracket."""
    if halving.bracket_rungs:
        return halving.bracket_rungs
    # In floating point on purpose: for Determined, the logarithm of 1000 to base 10 is below 3.
    powers = (int(math.log(limit) / math.log(halving.divisor)) for limit in (length, max_trials))
    most = min(halving.max_rungs, min(powers) + 1)
    fewest = {"aggressive": most, "standard": (most - 1) // 2 + 1, "conservative": 1}
    return range(fewest[halving.mode], most + 1)


def _trials(heights: Sequence[int], divisor: float, max_trials: int) -> list[int]:
    """Such that all brackets train for about as long."""
    weights = [divisor ** (height - 1) / height for height in heights]
    trials = [max(int(weight / sum(weights) * max_trials), 1) for weight in weights]
    trials[0] += max(max_trials - sum(trials), 0)
    return trials


def _concurrent(trials: Sequence[int], divisor: float, most: int) -> list[int]:
    if not most:
        return [max(trials[-1], int(divisor))] * len(trials)
    each, spare = divmod(max(most, len(trials)), len(trials))
    return [each + (position < spare) for position in range(len(trials))]


def _rungs(height: int, divisor: float, length: int) -> tuple[int, ...]:
    return tuple(max(int(length / divisor ** (height - 1 - rung)), 1) for rung in range(height))
