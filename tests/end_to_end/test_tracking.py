"""Real training as experiments on the lab, through the faults that a long search meets."""

import json
import re
import shutil
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

from tests.end_to_end.trials import softmax
from tests.support.admin import eventually
from tests.support.det import Det
from tests.support.examples import commands_in, example_with_digits, number_after, type_as
from tests.support.lab_jobs import await_service, kill, patiently, pods_of, say_go

pytestmark = [pytest.mark.lab, pytest.mark.timeout(900)]

TRIALS = Path(__file__).with_name("trials")
SEARCH = """
name: softmax
entrypoint: python3 softmax.py
hyperparameters:
  rate: {type: log, base: 10, minval: -3, maxval: 0}
searcher:
  name: adaptive_asha
  metric: accuracy
  smaller_is_better: false
  max_trials: 5
  max_concurrent_trials: 2
  mode: aggressive
  time_metric: epochs
  max_time: 8
reproducibility: {experiment_seed: 1}
checkpoint_storage: {save_experiment_best: 1, save_trial_best: 0, save_trial_latest: 0}
"""
TWO_SLOTS = """
name: two-ranks
entrypoint: python3 -m determined.launch.torch_distributed python3 two_ranks.py
environment: {image: pai.internal/pytorch}
resources: {slots_per_trial: 2}
hyperparameters: {rate: 0.1}
searcher: {name: single, metric: loss}
"""
PRINTING = """
name: no-sdk
entrypoint: >-
  depth=$(grep -o '"depth": [0-9]*' "$PAI_TRIAL_FILE" | cut -d' ' -f2);
  printf 'PAI_METRICS {"step": 1, "validation": {"loss": %s}}' "$depth"
hyperparameters:
  depth: {type: categorical, vals: [7, 3]}
searcher: {name: grid, metric: loss}
"""


class Watched:
    def __init__(self, researcher, number):
        self.id, self._client = number, researcher.client

    def get(self):
        return patiently(lambda: self._client.experiments.get(self.id))

    def trials(self):
        found = patiently(lambda: self._client.experiments.trials(self.id))
        return sorted(found, key=lambda trial: trial.id)

    def checkpoints(self):
        return patiently(lambda: self._client.results.checkpoints(experiment=self.id))

    def metric(self, trial, name):
        found = patiently(lambda: self._client.results.metrics(trial.id, name=name))
        return dict(zip(found[0].steps, found[0].values, strict=True)) if found else {}

    def until(self, condition, seconds=400):
        eventually(lambda: condition() or self.get().ended_at, seconds)
        assert condition(), (self.get(), self.trials())

    def completes(self):
        self.until(lambda: self.get().state == "completed", 700)


@pytest.fixture
def watch(researcher):
    """The experiments that it has watched are erased afterwards."""
    watched = []
    yield lambda number: watched.append(Watched(researcher, int(number))) or watched[-1]
    for experiment in watched:
        if not experiment.get().ended_at:
            researcher.client.experiments.cancel(experiment.id)
            eventually(lambda experiment=experiment: experiment.get().ended_at)
        researcher.client.experiments.delete(experiment.id)


@pytest.fixture(scope="module")
def pytorch_image(admin):
    admin.paictl("image", "push", "-n", "pytorch", "--prepull")


@contextmanager
def server_killed(admin, lab):
    scale = ("scale", "-n", "pai", "deployment/rest-server")
    try:
        kill(admin, lab, "rest-server")
        admin.kubectl(*scale, "--replicas=0")
        yield
    finally:
        admin.kubectl(*scale, "--replicas=1")
        await_service(admin, "rest-server")


def small_digits(tmp_path):
    """Of 7 by 7 pixels and a constant one: 500 to train on, and 500 held out."""
    digits = np.load(example_with_digits("mnist-search", tmp_path) / "digits.npz")

    def shrunk(part):
        images = digits[f"x_{part}"][:500].reshape(-1, 7, 4, 7, 4).mean(axis=(2, 4)) / 255
        pixels = [[*image.round(2).ravel().tolist(), 1] for image in images]
        return list(zip(pixels, digits[f"y_{part}"][:500].tolist(), strict=True))

    return shrunk("train"), shrunk("test")


def test_a_search_from_det_outlives_its_server_and_a_trial(admin, lab, researcher, watch, tmp_path):
    code, (training, held_out) = tmp_path / "code", small_digits(tmp_path)
    code.mkdir()
    shutil.copy(softmax.__file__, code)
    (code / "digits.json").write_text(json.dumps([training, held_out]))
    (code / "experiment.yaml").write_text(SEARCH)
    det = Det(f"http://{lab.machines[0].address}:8080", tmp_path)
    det.login(researcher.name, researcher.password)
    created = det("experiment", "create", "experiment.yaml", ".", cwd=code)
    search = watch(number_after("Created experiment", created))

    # The first two trials wait after their first epoch.
    search.until(lambda: len(search.checkpoints()) == 2)
    victim, survivor = (trial.jobs[0].partition("~")[2] for trial in search.trials())
    [victims_pod], [survivors_pod] = (pods_of(admin, researcher, job) for job in (victim, survivor))
    with server_killed(admin, lab):
        say_go(admin, [survivors_pod])
        inside = ("exec", "-n", "pai-jobs", victims_pod["metadata"]["name"], "--", "sh", "-c")
        admin.kubectl(*inside, 'kill -KILL "$(cat /tmp/pid)"', check=False)
        its_log = ("logs", "-n", "pai-jobs", survivors_pod["metadata"]["name"])
        eventually(lambda: "The server does not answer" in admin.kubectl(*its_log))
    patiently(lambda: researcher.client.files.put(code / "experiment.yaml", "go"))
    search.completes()

    trials = search.trials()
    assert [trial.restarts for trial in trials] == [1, 0, 0, 0, 0]
    assert "Starting after epoch 1" in researcher.log(victim)
    assert {(trial.state, trial.step) for trial in trials} == {("completed", 8), ("stopped", 2)}
    for trial in trials:
        assert list(search.metric(trial, "accuracy")) == list(range(1, trial.step + 1))
        assert list(search.metric(trial, "loss")) == list(range(trial.step * len(training)))

    eventually(lambda: len(search.checkpoints()) == 1)
    type_as(researcher, admin, tmp_path, f"pai experiment download {search.id} -o best")
    weights = json.loads((tmp_path / "best/weights.json").read_text())
    assert softmax.accuracy(weights, held_out) == search.get().best_value > 0.7


@pytest.mark.long
def test_a_script_with_no_sdk(researcher, watch):
    grid = watch(researcher.client.experiments.create(PRINTING, None).id)
    grid.completes()
    assert [grid.metric(trial, "loss") for trial in grid.trials()] == [{1: 7}, {1: 3}]
    assert grid.get().best_value == 3


@pytest.mark.long
def test_two_ranks_under_torchrun_pause_together(pytorch_image, researcher, watch, tmp_path):
    experiments = researcher.client.experiments
    single = watch(experiments.create(TWO_SLOTS, TRIALS).id)
    single.until(lambda: any((trial.step or 0) >= 20 for trial in single.trials()))
    experiments.pause(single.id)
    single.until(lambda: single.trials()[0].state == "paused")
    [trial], [paused] = single.trials(), single.checkpoints()
    left = re.findall(r"Rank (\d) left at step (\d+): paused", researcher.log(trial.jobs[0]))
    assert sorted(left) == [("0", str(paused.step)), ("1", str(paused.step))]

    experiments.activate(single.id)
    single.completes()
    losses = single.metric(trial, "loss")
    assert list(losses) == list(range(1, paused.step + 11))
    assert losses[paused.step + 1] < losses[1] / 100, "it went on from the saved model"
    last = max(single.checkpoints(), key=lambda saved: saved.step)
    researcher.client.results.download(last.uuid, tmp_path / "last")
    [same_on_both] = {(tmp_path / f"last/rank-{rank}").read_text() for rank in (0, 1)}
    assert same_on_both.startswith(f"{paused.step + 10} ")


@pytest.mark.long
def test_the_example_as_its_page_has_it(admin, pytorch_image, researcher, watch, tmp_path):
    page = example_with_digits("mnist-search", tmp_path) / "README.md"
    [create], afterwards = commands_in(page)
    type_as(researcher, admin, tmp_path, create)
    [created] = researcher.client.experiments.search()
    search = watch(created.id)
    search.completes()
    for line in afterwards:
        output = type_as(researcher, admin, tmp_path, re.sub(r" 1\b", f" {search.id}", line))
    assert number_after("Accuracy", output.stdout) == pytest.approx(
        search.get().best_value, abs=0.002
    )
    assert search.get().best_value > 0.9
