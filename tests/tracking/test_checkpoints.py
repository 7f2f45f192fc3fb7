"""Checkpoints on the real server: the fence, retention, and downloads."""

import hashlib
import math
import os

import pytest
from sqlalchemy import delete, update

from pai_client import PaiError, paging
from pai_client.tracking.checkpoint_files import assemble
from pai_formats.checkpoints import PART_BYTES
from pai_platform import jobs, tracking
from pai_platform.errors import InvalidParametersError, UnauthorizedUserError
from pai_platform.jobs import Outcome
from pai_platform.store.experiment_tables import ExperimentRow
from pai_platform.store.tracking_tables import CheckpointRow
from pai_platform.tracking import saving
from tests.support.stored_trials import SINGLE, StoredExperiment

PAIR = {"name": "random", "metric": "loss", "max_trials": 2}


def stored(experiment):
    """The checkpoints that have files."""
    return {found.key.split("/")[1] for found in experiment.artifacts.under("checkpoints")}


def test_an_attempt_that_was_replaced_changes_nothing(experiment, trial, api, client):
    whole = trial.save(1)
    half_sent, files = trial.begin_checkpoint(b"newer")
    attempt = jobs.authenticate_task(api.database, api.settings, trial.token)
    in_flight = tracking.Reporting.of(api.database, experiment.artifacts, attempt)
    trial.job.end(Outcome.LOST, retry=True)

    large = os.urandom(PART_BYTES)
    for refusal in (
        trial.send(("validation", 2, {"loss": 0})),
        trial.http.put(f"{half_sent}/parts/{hashlib.sha256(large).hexdigest()}", content=large),
        trial.http.put(half_sent, json={"step": 2, "files": files}),
        trial.http.post("/api/v2/task/invalid-hyperparameters"),
    ):
        assert refusal.status_code == 401
    # This one had passed the door when its attempt ended.
    with pytest.raises(UnauthorizedUserError):
        in_flight.report([("validation", 2, {"loss": 0})], progress=None)
    assert (client.results.metrics(trial.id), trial.summary.best_value) == ([], None)

    assert trial.start().http.put(half_sent, json={"step": 2, "files": files}).status_code == 409
    assert trial.http.post("/api/v2/task/trial").json()["checkpoint"]["uuid"] == whole
    assert len(stored(experiment)) == 2
    experiment.tidy_up()
    assert stored(experiment) == {whole}


def test_a_checkpoint_exists_only_once_all_of_it_has_arrived(experiment, trial, client):
    path, [file] = trial.begin_checkpoint(b"weights")
    assert trial.http.put(f"{path}/parts/{'0' * 64}", content=b"other").status_code == 400
    for change in ({"size": 8}, {"parts": [*file["parts"], "0" * 64]}, {"path": "../model"}):
        assert trial.http.put(path, json={"step": 1, "files": [file | change]}).status_code == 400
    experiment.tidy_up()
    assert client.results.checkpoints(trial=trial.id) == []

    for _ in range(2):
        trial.http.put(path, json={"step": 1, "files": [file]}).raise_for_status()
    [saved] = client.results.checkpoints(trial=trial.id)
    assert (saved.size, stored(experiment)) == (7, {saved.uuid})


def test_the_masters_disk_and_the_size_limit_are_kept(trial, monkeypatch):
    path, _ = trial.begin_checkpoint(b"12345")

    def another_part():
        return trial.http.put(f"{path}/parts/{hashlib.sha256(b'67').hexdigest()}", content=b"67")

    monkeypatch.setattr(saving, "SPARE_DISK_BYTES", 2**70)
    assert "so it takes no checkpoints" in another_part().text
    monkeypatch.setattr(saving, "MAX_BYTES", 6)
    assert another_part().status_code == 413


@pytest.mark.parametrize(
    ("rules", "while_running", "in_the_end"),
    [
        ({}, "a2 b1 a4 b4", "a2 b1 a4 b4"),
        (
            {"save_experiment_best": 2, "save_trial_best": 0, "save_trial_latest": 0},
            "a2 a3 a4 b4",
            "a2 a3",
        ),
        ({"save_trial_best": 0, "save_trial_latest": 2}, "a3 b3 a4 b4", "a3 b3 a4 b4"),
        ({"save_trial_best": 0, "save_trial_latest": 0}, "a4 b4", ""),
    ],
)
def test_retention(create, client, rules, while_running, in_the_end):
    experiment = create(PAIR, checkpoint_storage=rules)
    losses = {"a": [math.nan, 0.3, 0.4, -math.inf], "b": [0.5, 0.6, 0.7, None]}
    names = {}
    for (name, own), trial in zip(losses.items(), experiment.trials, strict=True):
        for step, loss in enumerate(own, start=1):
            names[trial.save(step)] = f"{name}{step}"
            experiment.tidy_up()  # Before the validation, which must still count.
            if loss is not None:
                trial.validate(step, loss)

    def best_first():
        experiment.tidy_up()
        listed = [saved.uuid for saved in client.results.checkpoints(experiment=experiment.id)]
        assert set(listed) == stored(experiment)
        return " ".join(map(names.get, listed))

    assert best_first() == while_running
    for trial in experiment.trials:
        trial.job.end()
    experiment.step()
    assert best_first() == in_the_end


@pytest.mark.parametrize(("smaller_is_better", "finite"), [(True, [5, 3]), (False, [3, 5])])
def test_checkpoints_are_ranked_across_pages(
    create, client, monkeypatch, smaller_is_better, finite
):
    monkeypatch.setattr(paging, "PAGE_ROWS", 2)
    trial = create({**PAIR, "smaller_is_better": smaller_is_better}).trials[0]
    for step, loss in enumerate([math.nan, math.inf, 1e308, -math.inf, -1e308, None], start=1):
        if loss is not None:
            trial.validate(step, loss)
        trial.save(step)
    steps = [saved.step for saved in client.results.checkpoints(trial=trial.id)]
    assert steps == [*finite, 4, 2, 1, 6]
    assert [saved.step for saved in client.results.checkpoints(trial=trial.id, limit=3)] == steps[
        :3
    ]


def test_the_result_of_a_lost_model_ranks_no_checkpoint(trial, client):
    trial.validate(1, 0.5)
    trial.save(1)
    trial.validate(2, 0.1)
    trial.job.end(Outcome.LOST, retry=True)
    trial.start().save(2)
    latest = trial.save(2, b"again")
    best, other = client.results.checkpoints(trial=trial.id)
    assert (best.step, best.metric, other.uuid, other.metric) == (1, 0.5, latest, None)


def test_files_go_with_their_experiment(experiment, trial, api):
    trial.save(1)
    with api.database.transaction() as session:
        session.execute(delete(ExperimentRow))
    experiment.tidy_up()
    assert not stored(experiment)


def test_a_warm_start_is_from_ones_own_checkpoint_only(create, trial, api):
    earlier, source = trial.save(1), trial.save(5)
    part = f"parts/{hashlib.sha256(b'weights').hexdigest()}"
    api.as_user("stranger")
    for key in ({"source_trial_id": trial.id}, {"source_checkpoint_uuid": source}):
        [heir] = create(SINGLE | key).trials
        welcome = heir.http.post("/api/v2/task/trial").json()
        assert (welcome["checkpoint"]["uuid"], welcome["step"]) == (source, 0)
        assert heir.http.get(f"/api/v2/task/checkpoints/{source}/{part}").content == b"weights"
        assert heir.http.get(f"/api/v2/task/checkpoints/{earlier}/{part}").status_code == 404
        with pytest.raises(InvalidParametersError, match="no checkpoint of stranger's"):
            StoredExperiment(api, "stranger", SINGLE | key)


def test_a_download_is_whole_or_leaves_nothing(experiment, trial, api, logged_in, tmp_path):
    def download(*options):
        return logged_in("trial", "download", trial.id, tmp_path / "out/model", *options)

    assert "has no checkpoint" in download().err
    uuid = trial.save(3)
    assert "It has those of 3" in download("--step", 4).err
    assert uuid in logged_in("trial", "checkpoints", trial.id).out

    [part] = (api.settings.artifact_folder / "checkpoints" / uuid).iterdir()
    part.write_bytes(b"weighty")
    assert "'model' of the checkpoint is damaged" in download().err
    assert not list((tmp_path / "out").iterdir())
    part.write_bytes(b"weights")
    assert download().code == 0
    assert "needs a new or empty folder" in download().err
    assert [path.read_bytes() for path in (tmp_path / "out").glob("*/*")] == [b"weights"]


def test_no_name_from_the_server_leads_out_of_the_folder(trial, api, client, tmp_path):
    uuid = trial.save(1)
    with api.database.transaction() as session:
        session.execute(update(CheckpointRow).values(files=[["../escaped", 0, []]]))
    with pytest.raises(PaiError, match="cannot be a file"):
        client.results.download(uuid, tmp_path / "model")
    assert not (tmp_path / "escaped").exists()


def test_an_empty_folder_is_filled_in_place(tmp_path, monkeypatch):
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    assemble({"files": [{"path": "a/empty", "size": 0, "parts": []}]}, None, tmp_path / "here")
    assert [(top, files) for top, _, files in os.walk(".")] == [(".", []), ("./a", ["empty"])]
