"""Adaptive search beside random search, on the MNIST example's own network and experiment files.

Run `python -m benchmarks.adaptive_search [SEEDS]` in the checkout. The real searchers choose and
stop the trials, which train in this process, an epoch each in turn. With one seed both searches
draw the same trials, so an epoch that both ask for is trained once.
"""

import os
import runpy
import statistics
import sys
import tempfile
from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from pai_formats.experiments import Experiment, parse_experiment
from pai_platform.experiments.searchers import Search, climb
from tests.support.examples import example_with_digits

EPOCHS = 16


@dataclass
class Trial:
    bracket: int
    accuracies: Iterator[float]
    epochs: int = 0
    rung_scores: list[float] = field(default_factory=list)


class Trainer:
    def __init__(self, example: Path) -> None:
        self._code = runpy.run_path(str(example / "network.py"))
        self._training, self._held_out = self._code["load_digits"](example / "digits.npz")
        self._trained: dict[str, tuple[Any, list[float]]] = {}

    def accuracies(self, hyperparameters: dict[str, Any], seed: int) -> Iterator[float]:
        fresh = self._code["Network"](**hyperparameters, seed=seed)
        network, curve = self._trained.setdefault(f"{hyperparameters} {seed}", (fresh, []))
        for epoch in range(1, EPOCHS + 1):
            if len(curve) < epoch:
                network.train_epoch(self._training, epoch)
                curve.append(float(network.accuracy(self._held_out)))
            yield curve[epoch - 1]


def main() -> None:
    os.environ["OMP_NUM_THREADS"] = "1"  # Its matrices are too small to gain from more.
    seeds = int(sys.argv[1]) if len(sys.argv) > 1 else 8
    gaps, shares = [], []
    print(f"{'Seed':<6}{'random':>8}{'epochs':>8}{'adaptive':>10}{'epochs':>8}")
    with tempfile.TemporaryDirectory() as folder:
        example = example_with_digits("mnist-search", Path(folder))
        for seed in range(seeds):
            trainer = Trainer(example)
            (best, cost), (found, spent) = (
                run(read(example / name, seed), trainer)
                for name in ("random.yaml", "adaptive.yaml")
            )
            gaps.append(100 * (best - found))
            shares.append(spent / cost)
            print(f"{seed:<6}{best:8.1%}{cost:8}{found:10.1%}{spent:8}", flush=True)
    print(f"\n{'Adaptive search':34}{'mean':>8}{'worst':>8}")
    print(f"{'points below random search':34}{statistics.mean(gaps):8.2f}{max(gaps):8.2f}")
    print(f"{'share of its training steps':34}{statistics.mean(shares):8.1%}{max(shares):8.1%}")


def read(file: Path, seed: int) -> Experiment:
    experiment = parse_experiment(file.read_text(), file.name).experiment
    return experiment.model_copy(update={"seed": seed})


def run(experiment: Experiment, trainer: Trainer) -> tuple[float, int]:
    """The best accuracy that any trial reported, and the epochs of all."""
    search, best = Search(experiment), 0.0
    trials: list[Trial] = []
    running: deque[Trial] = deque()
    while True:
        while (bracket := search.next_bracket(by_bracket(trials), by_bracket(running))) is not None:
            number = len(trials)
            hyperparameters = search.space.hyperparameters(search.propose(number))
            trials.append(
                Trial(bracket, trainer.accuracies(hyperparameters, search.trial_seed(number)))
            )
            running.append(trials[-1])
        if not running:
            return best, sum(trial.epochs for trial in trials)

        trial = running.popleft()
        accuracy = next(trial.accuracies)
        trial.epochs, best = trial.epochs + 1, max(best, accuracy)
        trial.rung_scores, goes_on = climb(
            search.brackets[trial.bracket],
            trial.rung_scores,
            trial.epochs,
            experiment.searcher.score(accuracy),
            partial(scores_at, trials, trial.bracket),
        )
        if goes_on and trial.epochs < EPOCHS:
            running.append(trial)


def by_bracket(trials: list[Trial] | deque[Trial]) -> Counter[int]:
    return Counter(trial.bracket for trial in trials)


def scores_at(trials: list[Trial], bracket: int, rung: int) -> list[float]:
    rivals = (trial.rung_scores for trial in trials if trial.bracket == bracket)
    return [scores[rung] for scores in rivals if len(scores) > rung]


if __name__ == "__main__":
    main()
