"""One experiment's search."""

from collections import Counter
from collections.abc import Sequence
from random import Random

from pai_formats.experiments import Experiment
from pai_platform.experiments.searchers.asha import brackets_of
from pai_platform.experiments.searchers.space import Point, Result, Space

MAX_CONCURRENT_TRIALS = 1000


class Search:
    def __init__(self, experiment: Experiment) -> None:
        self._experiment, self._searcher = experiment, experiment.searcher
        self.space = Space(experiment.hyperparameters)
        self.brackets = brackets_of(experiment.searcher)
        self.max_trials = sum(bracket.trials for bracket in self.brackets)
        self.learns = self._searcher.name == "tpe"
        """Whether `propose` needs the history."""

    @property
    def free_replacements(self) -> int:
        """For trials that call their hyperparameters invalid. A script may call them all that."""
        return 0 if self._searcher.name in ("single", "grid") else max(self.max_trials, 100)

    def next_bracket(self, begun: Counter[int], unfinished: Counter[int]) -> int | None:
        """Where a trial may begin now, given each bracket's counts. The idlest goes first."""
        most, each = self._experiment.max_slots, self._experiment.slots_per_trial
        running = unfinished.total()
        if running >= MAX_CONCURRENT_TRIALS or (most is not None and (running + 1) * each > most):
            return None
        candidates = [
            (unfinished[position] / bracket.concurrent, begun[position] / bracket.trials, position)
            for position, bracket in enumerate(self.brackets)
            if begun[position] < bracket.trials and unfinished[position] < bracket.concurrent
        ]
        return min(candidates)[-1] if candidates else None

    def propose(self, number: int, history: Sequence[Result] = ()) -> Point:
        """The same seed, number and history always give the same point."""
        if self._searcher.name == "grid":
            return self.space.grid_point(number)
        results = sum(result.score is not None for result in history)
        if self.learns and self.space.axes and results >= (self._searcher.startup_trials or 1):
            # Optuna and NumPy cost memory that most clusters need not pay.
            from pai_platform.experiments.searchers import tpe

            return tpe.propose(self.space.axes, history, self.trial_seed(number))
        return self.space.random_point(self._random("point", number))

    def trial_seed(self, number: int) -> int:
        return self._random("seed", number).getrandbits(31)

    def _random(self, purpose: str, number: int) -> Random:
        return Random(f"{self._experiment.seed}/{purpose}/{number}")
