"""`pai experiment` against the real server, with this host in place of the pods."""

import csv
import io
import json
import math
import tarfile
from pathlib import Path

import pytest

from pai_client import PaiError
from pai_client.experiment_code import pack_experiment
from pai_platform import experiments
from tests.client.helpers import USER, run_next_job
from tests.experiments.files import RATE, file_text
from tests.support.stored_jobs import add_machine
from tests.support.stored_trials import StoredExperiment


@pytest.fixture
def project(tmp_path, monkeypatch):
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")
    write({"experiment.yaml": file_text(entrypoint="sh train.sh"), "train.sh": "echo trained"})
    return Path.cwd()


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def step(api):
    experiments.Engine(api.database, api.settings).run_pass()


def packed(folder, *include):
    with pack_experiment(folder, include) as archive, tarfile.open(fileobj=archive.file) as code:
        return {member.name for member in code if member.isfile()}


def test_from_create_to_delete(api, logged_in, project, tmp_path):
    pai = logged_in
    add_machine(api.database)
    assert "would accept" in pai("experiment", "create", "experiment.yaml", "-t").out
    created = pai("experiment", "create", "experiment.yaml", ".", "--paused", "--config", "name==1")
    assert created.out == "Created experiment 1.\n"
    step(api)
    assert "is paused, and has no trial" in pai("experiment", "logs", 1).err
    pai("experiment", "activate", 1)
    step(api)
    run_next_job(api, USER, tmp_path / "task")
    step(api)

    assert pai("experiment", "wait", 1).code == 0
    assert pai("experiment", "logs", 1).out == "trained\n"
    [row] = csv.DictReader(io.StringIO(pai("experiment", "list", "--csv").out))
    assert (row["Name"], row["State"], row["Progress"]) == ("'=1", "completed", "100%")
    assert "has no checkpoint" in pai("experiment", "download", 1).err
    assert pai("experiment", "download", 1, "--code").code == 0
    with tarfile.open("experiment-1/code.tar.gz") as code:
        assert code.getnames() == ["experiment.yaml", "train.sh"]
    assert "cannot go on" in pai("experiment", "pause", 1).err
    assert pai("experiment", "delete", 1, "--yes").code == 0
    assert "is not found" in pai("experiment", "describe", 1).err


def test_results_come_best_first_and_nan_survives_json(api, logged_in, client, project):
    searcher = {"name": "random", "max_trials": 3, "metric": "loss"}
    search = StoredExperiment(api, USER, searcher, hyperparameters=RATE, data={"token": "s3cret"})
    for trial, loss in zip(search.trials, (math.nan, 0.3, 0.4), strict=True):
        trial.validate(1, loss)
        trial.save(1, str(loss).encode())

    as_json = logged_in("experiment", "describe", 1, "--json").out
    described = json.loads(as_json, parse_constant=pytest.fail)
    assert [trial["best_value"] for trial in described["trials"]] == [0.3, 0.4, "NaN"]
    table = logged_in("experiment", "describe", 1, "--limit", 2).out
    assert "Best is trial 2, with loss 0.3." in table
    assert table.splitlines()[-4].split()[:5] == ["TRIAL", "STATE", "BEST", "STEP", "rate"]
    assert table.endswith("1 more. --limit shows them.\n")
    assert "s3cret" not in client.experiments.config(1)

    logged_in("experiment", "download", 1, "-o", "best")
    logged_in("experiment", "download", 1, "--top-n", 2)
    assert Path("best/model").read_text() == "0.3"
    assert Path("experiment-1/2-trial-3-step-1/model").read_text() == "0.4"
    assert "not empty" in logged_in("experiment", "download", 1, "-o", "best").err

    for trial in search.trials:
        trial.job.end()
    search.step()
    assert list(api.settings.artifact_folder.glob("checkpoints/*"))
    client.experiments.delete(1)
    search.tidy_up()
    assert not [f for f in api.settings.artifact_folder.glob("checkpoints/**/*") if f.is_file()]


def test_hyperparameters_are_shown_as_text(api, logged_in):
    axis = {"type": "categorical", "vals": ["\x1b[2J", "[bold]b"]}
    grid = {"name": "grid", "metric": "loss"}
    StoredExperiment(api, USER, grid, hyperparameters={"[/w]\x1b": axis})
    *_, headings, first, second = logged_in("experiment", "describe", 1).out.splitlines()
    assert (headings.split()[4], first.split()[2], second.split()[2]) == (
        "[/w]?",
        "?[2J",
        "[bold]b",
    )


def test_trials_are_paged_and_filtered(api):
    search = StoredExperiment(api, USER, {"name": "random", "max_trials": 3, "metric": "loss"})
    search.trials[0].job.end()
    search.step()
    query = {"state": "running", "limit": 1, "offset": 1}
    page = api.as_user(USER).get("/api/v2/experiments/1/trials", params=query).json()
    assert (page["totalCount"], [trial["id"] for trial in page["data"]]) == (2, [3])


def test_a_trial_class_validates_with_a_warning_and_is_refused(api, logged_in, project):
    write({"old.yaml": file_text(entrypoint="model_def:MNistTrial")})
    validated = logged_in("experiment", "validate", "old.yaml", "--json")
    assert (validated.code, json.loads(validated.out)["name"]) == (0, "search")
    assert "warning: old.yaml:2: `model_def:MNistTrial` is a Trial class" in validated.err

    refused = logged_in("experiment", "create", "old.yaml", ".")
    assert (refused.code, "error: old.yaml:2:" in refused.err) == (1, True)
    assert "pai_client.tracking" in refused.err
    assert logged_in("experiment", "list", "--json").out == "[]\n"
    assert not list(api.settings.artifact_folder.glob("code/*"))


def test_what_is_uploaded_follows_determineds_rules(project):
    left_out = ["data/x", "a.pyc", "lib/.git/HEAD", "terraform.tfstate", "env/pyvenv.cfg"]
    kept = ["in-gitignore", ".vscode/settings.json", "lib/deep.py"]
    write(dict.fromkeys([*left_out, *kept, "../shared/util.py", "../shared/big", "../notes"], ""))
    write({".detignore": "\ufeffdata/\r\n!.vscode/\r\n", ".gitignore": "in-gitignore"})
    write({"lib/.detignore": "deep.py", "../shared/.detignore": "big"})
    Path("link.py").symlink_to("../shared/util.py")
    assert packed(project, Path("../shared"), Path("../notes")) == {
        *kept,
        *("experiment.yaml", "train.sh", ".gitignore", "lib/.detignore"),
        *("link.py", "shared/util.py", "notes"),
    }
    with pytest.raises(PaiError, match=r"already has something called train\.sh"):
        packed(project, Path("train.sh"))


def test_the_limit_counts_contents_before_compression(project):
    with Path("weights").open("wb") as file:
        file.truncate(95 * 2**20)
    with pytest.raises(PaiError, match="over 95 MiB") as refused:
        packed(project)
    [problem] = refused.value.problems
    assert ("weights" in problem.detail, ".detignore" in problem.fix) == (True, True)


@pytest.mark.parametrize("line", ["[z-a]", "data\\"])
def test_a_broken_line_of_detignore_is_named(project, line):
    write({".detignore": f"*.log\n{line}\n"})
    with pytest.raises(PaiError, match=r"\.detignore:2: "):
        packed(project)
