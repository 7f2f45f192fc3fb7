"""Optuna's tree-structured Parzen estimator, shown the whole history anew for each proposal."""

from collections.abc import Iterable, Sequence

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.trial import TrialState

from pai_formats.experiments.model import Choice, Range
from pai_platform.experiments.searchers.space import Point, Result

optuna.logging.set_verbosity(optuna.logging.ERROR)


def propose(axes: Sequence[Choice | Range], history: Iterable[Result], seed: int) -> Point:
    distributions = {str(position): _distribution(axis) for position, axis in enumerate(axes)}
    # The liar counts running trials as bad ones, so that those that start together differ.
    sampler = optuna.samplers.TPESampler(
        seed=seed, n_startup_trials=0, multivariate=True, constant_liar=True
    )
    study = optuna.create_study(sampler=sampler)
    study.add_trials(
        optuna.trial.create_trial(
            state=TrialState.RUNNING if score is None else TrialState.COMPLETE,
            value=score,
            params=dict(zip(distributions, point, strict=True)),
            distributions=distributions,
        )
        for point, score in history
    )
    chosen = study.ask(distributions).params
    return [chosen[name] for name in distributions]


def _distribution(axis: Choice | Range) -> BaseDistribution:
    if isinstance(axis, Choice):
        return CategoricalDistribution(tuple(range(axis.count)))
    if axis.type == "int":
        return IntDistribution(int(axis.minval), int(axis.maxval))
    return FloatDistribution(axis.minval, axis.maxval)
