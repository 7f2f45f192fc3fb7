import math
from collections import Counter
from statistics import median

import pytest

from pai_platform.experiments.searchers import Bracket, Result, Search, climb
from tests.experiments.files import ASHA, RATE, parsed

INF = math.inf


def search_of(searcher, hyperparameters=RATE, seed=1, **keys):
    keys |= {"hyperparameters": hyperparameters, "reproducibility": {"experiment_seed": seed}}
    return Search(parsed(searcher, **keys).experiment)


def brackets(max_time=100, **keys):
    return search_of({**ASHA, "mode": "standard", "max_time": max_time, **keys}).brackets


@pytest.mark.parametrize(
    ("keys", "rungs", "trials", "concurrent"),
    [
        ({"max_trials": 10, "divisor": 4, "max_concurrent_trials": 2}, [2, 1], [7, 3], [1, 1]),
        (
            {"mode": "conservative", "max_time": 1000, "max_trials": 10, "divisor": 3}
            | {"max_concurrent_trials": 5},
            [3, 2, 1],
            [7, 2, 1],
            [2, 2, 1],
        ),
        (
            {
                "max_trials": 100,
                "divisor": 4,
                "bracket_rungs": [2, 4, 3],
                "max_concurrent_trials": 1,
            },
            [4, 3, 2],
            [70, 22, 8],
            [1, 1, 1],
        ),
        (
            {
                "max_trials": 20,
                "divisor": 3,
                "bracket_rungs": [3, 2, 1],
                "max_concurrent_trials": 0,
            },
            [3, 2, 1],
            [12, 5, 3],
            [3, 3, 3],
        ),
        (
            {"mode": "aggressive", "max_time": 1000, "max_trials": 10**5, "divisor": 10},
            [3],
            [10**5],
            [16],
        ),
    ],
)
def test_determineds_brackets(keys, rungs, trials, concurrent):
    found = [(len(b.rungs), b.trials, b.concurrent) for b in brackets(**keys)]
    assert found == list(zip(rungs, trials, concurrent, strict=True))


@pytest.mark.parametrize(
    ("max_time", "divisor", "rungs"),
    [(900, 3, (100, 300, 900)), (10, 2, (1, 2, 5, 10)), (9, 3, (1, 3, 9))],
)
def test_determineds_rungs(max_time, divisor, rungs):
    assert brackets(max_time, divisor=divisor, bracket_rungs=[len(rungs)])[0].rungs == rungs


@pytest.mark.parametrize(
    ("scores", "time", "score", "rivals", "verdict"),
    [
        ([], 0.5, 9, [1], ([], True)),
        ([], 1, 9, [], ([9], True)),
        ([], 1, 2, [1], ([2], False)),
        ([], 1, 1, [1, 1], ([1], True)),  # Ahead of its equals.
        ([], 1, 2, [1, 3, 3, 3], ([2], False)),
        ([], 1, 2, [1, 3, 3, 3, 3], ([2], True)),
        ([], 4, 1, [2], ([1, 1], True)),  # One report passes two rungs.
        ([5], 1, 9, [1], ([5], True)),  # A repeat.
        ([1, 1], 9, 0, [], ([1, 1, 0], False)),
        ([], 1, INF, [], ([INF], False)),
        ([], 1, 9, [INF, INF], ([9], True)),
    ],
)
def test_the_verdict_at_a_rung(scores, time, score, rivals, verdict):
    assert climb(Bracket(9, 9, (1, 3, 9), 3), scores, time, score, lambda _: rivals) == verdict


@pytest.mark.parametrize("smaller_is_better", [True, False])
def test_what_is_not_finite_ranks_last(smaller_is_better):
    score = parsed({"smaller_is_better": smaller_is_better}).experiment.searcher.score
    assert max(score(1e308), score(-1e308)) < score(math.nan) == score(INF) == score(-INF)


@pytest.mark.parametrize(
    ("axis", "values"),
    [
        ({"type": "int", "minval": 0, "maxval": 5, "count": 3}, [0, 3, 5]),
        ({"type": "int", "minval": -5, "maxval": 0, "count": 1}, [-3]),
        ({"type": "int", "minval": 1, "maxval": 3, "count": 100}, [1, 2, 3]),
        ({"type": "double", "minval": 0.1, "maxval": 0.5, "count": 3}, [0.1, 0.3, 0.5]),
        ({"type": "log", "base": 10, "minval": -5, "maxval": -3, "count": 3}, [1e-5, 1e-4, 1e-3]),
        ({"type": "log", "base": 2, "minval": 1, "maxval": 5, "count": 1}, [8.0]),
        ({"type": "categorical", "vals": [None, [1], {"a": 1}]}, [None, [1], {"a": 1}]),
        ({"type": "const", "val": {"type": "adam"}}, [{"type": "adam"}]),
        ({}, [{}]),
    ],
)
def test_the_points_of_a_grid(axis, values):
    search = search_of({"name": "grid"}, {"a": {"b": axis}})
    grid = [search.space.hyperparameters(search.propose(n)) for n in range(search.max_trials)]
    assert repr(grid) == repr([{"a": {"b": value}} for value in values])


MIXED = {
    "layers": {"type": "int", "minval": 1, "maxval": 3},
    "optimizer": {
        "rate": {"type": "log", "base": 10, "minval": -6, "maxval": 0},
        "name": {"type": "categorical", "vals": ["sgd", "adam"]},
    },
    "fixed": [1, 2],
}


def test_random_draws_cover_the_space_and_follow_from_the_seed():
    random = {"name": "random", "max_trials": 300}
    search, again, other = (search_of(random, MIXED, seed) for seed in (1, 1, 2))
    drawn = [search.space.hyperparameters(search.propose(n)) for n in range(300)]
    assert {one["layers"] for one in drawn} == {1, 2, 3}
    assert {one["optimizer"]["name"] for one in drawn} == {"sgd", "adam"}
    assert 1e-4 < median(one["optimizer"]["rate"] for one in drawn) < 1e-2
    assert search.propose(7) == again.propose(7) != other.propose(7)
    assert search.trial_seed(7) == again.trial_seed(7) != search.trial_seed(8)


def history_of(search, trials):
    history = []
    for number in range(trials):
        point = search.propose(number, history)
        chosen = search.space.hyperparameters(point)
        rate, name = chosen["optimizer"].values()
        loss = abs(math.log10(rate) + 4) + (name == "sgd") + chosen["layers"] - 1
        history.append(Result(point, INF if rate > 0.1 else loss))
    return history


def test_tpe_finds_better_points_than_chance_does():
    def best_of(name, seed):
        search = search_of({"name": name, "max_trials": 40}, MIXED, seed)
        return min(result.score for result in history_of(search, 40))

    tpe, random = (sum(best_of(name, seed) for seed in range(4)) for name in ("tpe", "random"))
    assert tpe < random / 2


def test_tpe_can_be_replayed_from_its_history():
    first, restarted = (search_of({"name": "tpe", "max_trials": 20}, MIXED) for _ in range(2))
    *earlier, last = history_of(first, 15)
    assert restarted.propose(14, earlier) == last.point
    assert restarted.propose(15, [*earlier, Result(last.point, None)]) != last.point


def test_brackets_take_turns_within_max_slots():
    searcher = {**ASHA, "mode": "standard", "max_trials": 10, "divisor": 4, "max_time": 100}
    search = search_of(searcher, resources={"slots_per_trial": 2, "max_slots": 7})
    begun = Counter()
    while (bracket := search.next_bracket(begun, begun)) is not None:
        begun[bracket] += 1
    assert begun == {0: 2, 1: 1}
