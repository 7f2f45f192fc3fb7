"""Searches on the lab, as a researcher types them. test_tracking.py has the faults and torchrun."""

import json
import re
from functools import partial

import pytest

from tests.support.admin import eventually
from tests.support.examples import commands_in, number_after, type_as
from tests.support.installs import PROJECT
from tests.support.lab_jobs import patiently

pytestmark = [pytest.mark.lab, pytest.mark.long, pytest.mark.timeout(900)]

PAGE = PROJECT / "docs/experiments.md"
TPE = """
entrypoint: sh train.sh
hyperparameters:
  size: {type: int, minval: 1, maxval: 1000}
searcher: {name: tpe, metric: loss, max_trials: 2, startup_trials: 1, max_concurrent_trials: 1}
environment:
  environment_variables: ["HF_TOKEN=it's $(secret)", "GREETING=$PAI_USER_NAME says"]
"""
TRAIN = """
echo "$GREETING $HF_TOKEN $HOOKED"
echo 'PAI_METRICS {"step": 1, "validation": {"loss": '$PAI_TRIAL_ID'}}'
[ "${PAI_JOB_NAME##*-trial-}" = "$PAI_TRIAL_ID-2" ] || sleep 600  # Until it has been paused.
"""


@pytest.fixture
def shell(admin, researcher, tmp_path):
    (tmp_path / "project").mkdir()
    yield partial(type_as, researcher, admin, tmp_path / "project")
    experiments = researcher.client.experiments
    for experiment in patiently(experiments.search):
        experiments.cancel(experiment.id)
        experiments.wait(experiment.id, timeout=200)
        experiments.delete(experiment.id)


def test_the_first_search_of_the_manual(shell, researcher, tmp_path):
    for name, text in re.findall(r"(?s)```\w+\n# (\w+\.\w+)\n(.*?)```", PAGE.read_text()):
        (tmp_path / "project" / name).write_text(text)
    validate, create, *others = commands_in(PAGE)[0]
    shell(validate)
    number = int(number_after("Created experiment", shell(create).stdout))
    for line in others:
        print(shell(line.replace(" 1", f" {number}")).stdout)

    trials = researcher.client.experiments.trials(number, order="best")
    assert len(trials) == 6
    for trial in trials:
        assert (trial.state, trial.step) in {("stopped", 4), ("completed", 16)}, "no step is wasted"
        expected = (1 - 2 * trial.hyperparameters["rate"]) ** (2 * trial.step)
        assert trial.best_value == pytest.approx(expected)


def test_tpe_with_a_hook_a_secret_and_a_pause(shell, researcher, tmp_path):
    files = {"e.yaml": TPE, "train.sh": TRAIN, "startup-hook.sh": "export HOOKED=hooked"}
    for name, text in files.items():
        (tmp_path / "project" / name).write_text(text)
    number = json.loads(shell("pai experiment create e.yaml . --json").stdout)["id"]
    experiments = researcher.client.experiments

    def trials():
        return patiently(lambda: experiments.trials(number))

    for position in range(2):
        eventually(lambda n=position: len(trials()) > n and trials()[n].step, 300)
        shell(f"pai experiment pause {number}")
        eventually(lambda: trials()[-1].state == "paused")
        shell(f"pai experiment activate {number}")
    shell(f"pai experiment wait {number}")

    assert [(trial.state, len(trial.jobs)) for trial in trials()] == [("completed", 2)] * 2
    output = shell(f"pai experiment logs {number}").stdout
    assert output.count(f"{researcher.name} says it's $(secret) hooked\n") == 2
    assert "secret" not in experiments.config(number)
