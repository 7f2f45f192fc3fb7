"""What the portal's charts and downloads ask of the REST server."""

import hashlib
import io
import random
import subprocess

import httpx
import pytest

from pai_formats.checkpoints import PART_BYTES
from pai_platform.tracking.checkpoints import part_key
from tests.client.helpers import USER
from tests.support.large_experiments import store_search

SEARCH = {"name": "random", "metric": "loss", "max_trials": 5}


@pytest.fixture
def get(api):
    http = api.as_user(USER)
    return lambda path, **query: http.get(f"/api/v2{path}", params=query)


@pytest.fixture
def curve(get, experiment):
    def read(**query):
        [found] = get(f"/experiments/{experiment.id}/curves", name="loss", **query).json()["curves"]
        return found

    return read


def report(trial, values):
    reports = [("training", step, {"loss": value}) for step, value in values.items()]
    trial.send(*reports).raise_for_status()


def test_thinning_keeps_the_mean_and_every_spike_and_zooming_gives_the_points(trial, curve):
    report(trial, {step: step % 2 for step in range(1000)} | {123: 51, 876: -50})
    thinned = curve(points=10)
    assert (thinned["total"], thinned["steps"]) == (1000, list(range(49, 1000, 100)))
    assert thinned["values"] == [0.5, 1, *[0.5] * 6, 0, 0.5]
    assert (thinned["highs"][:3], thinned["lows"][-3:]) == ([1, 51, 1], [0, -50, 0])

    close = curve(points=10, start=121, end=125)
    assert (close["steps"], close["values"]) == ([121, 122, 123, 124, 125], [1, 0, 51, 0, 1])
    assert close["lows"] is None


def test_a_range_between_or_beyond_the_points_gives_their_neighbours(trial, curve):
    report(trial, {10: 1, 100: 2, 200: 3, 2**53: 4})
    assert curve(start=120, end=130)["steps"] == [100, 200]
    assert curve(start=0, end=5)["steps"] == [10]
    assert curve(points=2)["values"] == [2, 4]


def test_what_is_not_finite_is_marked_and_spoils_no_mean(trial, curve):
    odd = {3: "NaN", 14: "-Infinity", 20: 1.7e308, 21: 1.7e308}
    lost = dict.fromkeys(range(30, 40), "NaN")
    report(trial, dict.fromkeys(range(40), 2) | odd | lost)
    assert curve(points=4)["values"] == [2, "NaN", 2, "-Infinity", 2, "Infinity", "NaN"]
    assert curve(start=2, end=4)["values"] == [2, "NaN", 2]


def test_curves_are_of_the_chosen_trials_and_never_of_anothers(create, get):
    mine, other = create(SEARCH), create()
    for trial in (*mine.trials, *other.trials):
        trial.send(("training", 1, {"loss": 1, f"only-{trial.id}": 1})).raise_for_status()
    path, chosen = f"/experiments/{mine.id}", [trial.id for trial in mine.trials[1:3]]
    found = get(f"{path}/curves", name="loss", trial=chosen).json()["curves"]
    assert [curve["trialId"] for curve in found] == chosen
    names = [metric["name"] for metric in get(f"{path}/metrics", trial=chosen[0]).json()]
    assert names == ["loss", f"only-{chosen[0]}"]
    for route in ("curves", "metrics"):
        assert get(f"{path}/{route}", trial=other.trials[0].id).json()["code"] == "NoTrialError"


def test_a_large_search_is_sorted_and_sampled(get, database_url):
    get("/users/me").raise_for_status()
    number, best = store_search(database_url, USER, trials=300, points=200, curves=10)
    path = f"/experiments/{number}"

    def trials(order, **paging):
        return get(f"{path}/trials", order=order, **{"limit": 300} | paging).json()["data"]

    ranked = [trial["id"] for trial in trials("best")]
    assert ranked[0] == best
    assert [trial["id"] for trial in trials("-best", offset=290)] == ranked[9::-1]
    widths = [trial["hyperparameters"]["model"]["width"] for trial in trials("-axis1")]
    assert widths == sorted(widths, reverse=True)
    assert get(f"{path}/trials", order="seed").status_code == 400

    axes = get(f"{path}/axes").json()
    assert [axis["type"] for axis in axes] == ["log", "int", "double", "categorical"]
    sample = get(f"{path}/points", limit=40).json()
    ranks = [ranked.index(row["trialId"]) for row in sample["data"]]
    assert (sample["totalCount"], len(ranks), ranks[:10]) == (300, 40, list(range(10)))
    assert ranks == sorted(ranks) and ranks[-1] > 200

    watched = get(f"{path}/curves", name="loss", group="validation").json()["curves"]
    assert {curve["trialId"] for curve in watched} == set(ranked[:8])


@pytest.mark.parametrize("smaller_is_better", [True, False])
def test_the_best_checkpoint_is_the_first_of_the_ranking(create, get, smaller_is_better):
    experiment = create(SEARCH | {"smaller_is_better": smaller_is_better})
    path, draw = f"/experiments/{experiment.id}", random.Random(3)
    assert get(f"{path}/best-checkpoint").json() is None
    values = [None, "-Infinity", "NaN", "Infinity", *draw.choices(range(9), k=14)]
    for step, value in enumerate(values, start=1):
        trial = draw.choice(experiment.trials)
        if value is not None:
            trial.validate(step, value)
        if step < 5 or step % 3:
            trial.save(step)
        assert get(f"{path}/best-checkpoint").json() == get(f"{path}/checkpoints").json()[0]


def test_a_checkpoint_is_one_archive_that_tar_unpacks(experiment, trial, get, tmp_path):
    contents = {"model.pt": b"w" * PART_BYTES + b"end", "empty": b"", f"模型/{'n' * 200}": b"x"}
    path, _ = trial.begin_checkpoint(b"x")
    files = []
    for name, content in contents.items():
        parts = (content[at : at + PART_BYTES] for at in range(0, len(content), PART_BYTES))
        digests = {hashlib.sha256(part).hexdigest(): part for part in parts}
        for digest, part in digests.items():
            trial.http.put(f"{path}/parts/{digest}", content=part).raise_for_status()
        files.append({"path": name, "size": len(content), "parts": list(digests)})
    trial.http.put(path, json={"step": 7, "files": files}).raise_for_status()
    uuid = path.rpartition("/")[2]

    archive = get(f"/checkpoints/{uuid}/archive").content
    subprocess.run(["tar", "-xC", tmp_path], input=archive, check=True)
    folder = tmp_path / f"trial-{trial.id}-step-7"
    assert {name: (folder / name).read_bytes() for name in contents} == contents

    experiment.artifacts.put(part_key(uuid, files[0]["parts"][1]), io.BytesIO(b"bad"))
    with pytest.raises(httpx.RemoteProtocolError):
        get(f"/checkpoints/{uuid}/archive")
