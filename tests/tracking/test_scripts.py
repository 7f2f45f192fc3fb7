"""The SDK in a bare Python, against the real server."""

import json
import subprocess
import threading
from base64 import b64decode

import pytest

from pai_client.tracking import reporter
from pai_client.tracking.task_server import OutageError
from pai_formats.jobs import parse_job
from pai_formats.metrics import Report
from pai_platform import experiments
from pai_platform.jobs import Outcome, manifests
from pai_platform.jobs.trial_kit import equip
from pai_platform.settings import Settings
from tests.api.test_server import certificate_from_an_authority
from tests.client.helpers import USER
from tests.support.api_server import serving
from tests.support.job_texts import job_text
from tests.support.postgres import free_port
from tests.support.stored_trials import StoredExperiment
from tests.tracking.scripts import expect, go_on, output_of
from tests.tracking.test_metrics import HALVING


def test_a_script_gets_its_trial_and_resumes_where_it_was(create, scripts, tmp_path):
    data = {"api_token": 'a "secret" \\ é', "rows": 3}
    [trial] = create(hyperparameters={"adam": {"eps": 1e-8}}, data=data).trials
    save = """
        import json
        print(json.dumps([trial.id, trial.hyperparameters, trial.data, trial.restore()]))
        with trial.checkpoint(4, {"epoch": 2}) as folder:
            (folder / "é").mkdir()
            (folder / "é/large").write_bytes(b"12345" * 2**22)
            (folder / "empty").touch()
    """
    seen = json.loads(scripts.run(save, **trial.variables(tmp_path)))
    assert seen == [trial.id, {"lr": 1, "adam": {"eps": 1e-8}}, data, None]

    trial.job.end(Outcome.FAILED, retry=True)
    restore = """
        same = (trial.restore() / "é/large").read_bytes() == b"12345" * 2**22
        print(trial.step, trial.metadata, same, (trial.restore() / "empty").read_bytes())
    """
    assert scripts.run(restore, **trial.start().variables(tmp_path)) == "4 {'epoch': 2} True b''"


def test_training_goes_on_through_an_outage_and_no_point_is_lost_or_doubled(
    trial, scripts, server, settings_values, client, tmp_path
):
    body = """
        for step in range(12000):
            if step == 3000:
                print("stop the server"), input()
            trial.report_training(step, {"loss": step})
            if step % 1000 == 0:
                trial.report_validation(step, {"loss": -step})
                assert not trial.should_stop()
        print("trained")
        with trial.checkpoint(step) as folder:
            (folder / "model").write_text("weights")
    """
    script = scripts.start(body, **trial.variables(tmp_path))
    expect(script, "stop the server")
    server.close()
    go_on(script)
    expect(script, "trained")
    assert "The server does not answer" in script.stderr.readline()
    server.enter_context(serving(settings_values))
    output_of(script)

    training, validation = client.results.metrics(trial.id)
    assert (training.total, training.values) == (12000, list(range(12000)))
    assert (validation.total, validation.values) == (12, list(range(0, -12000, -1000)))
    assert [saved.step for saved in client.results.checkpoints(trial=trial.id)] == [11999]


def test_all_ranks_stop_at_the_very_rung_and_save_one_checkpoint(create, scripts, client, tmp_path):
    rival, trial, *_ = create(HALVING).trials
    rival.validate(2, 0.1)
    body = """
        for step in range(1, trial.length + 1):
            trial.report_validation(step, {"loss": 0.5})
            if trial.should_stop():
                break
        with trial.checkpoint(step, sharded=True) as folder:
            (folder / str(trial.rank)).write_text("shard")
        print(step, trial.stop_reason)
    """
    shared = trial.variables(tmp_path) | {"WORLD_SIZE": 2, "MASTER_PORT": free_port() - 1}
    ranks = [scripts.start(body, RANK=rank, **shared) for rank in (0, 1)]
    assert list(map(output_of, ranks)) == ["2 finished"] * 2
    [saved] = client.results.checkpoints(trial=trial.id)
    client.results.download(saved.uuid, tmp_path / "model")
    assert sorted(path.name for path in (tmp_path / "model").iterdir()) == ["0", "1"]


WAIT = """
    print("training")
    while not trial.should_stop():
        time.sleep(0.01)
    print(trial.stop_reason)
    with trial.checkpoint(1) as folder:
        (folder / "model").write_bytes(os.urandom(2**23))
"""


def test_a_pause_reaches_a_script_that_reports_nothing(experiment, trial, scripts, api, tmp_path):
    script = scripts.start(WAIT, **trial.variables(tmp_path))
    expect(script, "training")
    api.as_user(USER).put(
        f"/api/v2/experiments/{experiment.id}/state", json={"value": "paused"}
    ).raise_for_status()
    experiment.step()
    assert output_of(script) == "paused"


def test_a_script_that_was_replaced_is_told_so_at_once(trial, scripts, tmp_path):
    script = scripts.start(WAIT, **trial.variables(tmp_path))
    expect(script, "training")
    trial.job.end(Outcome.LOST, retry=True)
    out, err = script.communicate(timeout=60)
    assert (out, script.returncode) == ("replaced\n", 1)
    assert "This attempt has ended or been replaced" in err


def test_a_script_that_the_server_turns_away_is_no_success(trial, scripts, tmp_path):
    """Its attempt may live on, as after a change of the server's certificate."""
    script = scripts.start(WAIT.partition("with ")[0], **trial.variables(tmp_path))
    expect(script, "training")
    trial.job.end(Outcome.LOST, retry=True)
    assert output_of(script, code=1) == "replaced"


def test_progress_and_rejected_hyperparameters_reach_the_search(create, api, scripts, tmp_path):
    experiment = create({"name": "random", "metric": "loss", "max_trials": 2})
    halfway, invalid = experiment.trials
    scripts.run(
        "trial.report_progress(0.5)",
        **halfway.variables(tmp_path),
    )
    assert experiments.experiment_summary(api.database, experiment.id).progress == 0.25
    assert not scripts.run(
        "trial.reject_hyperparameters(); print(1)", **invalid.variables(tmp_path)
    )
    invalid.job.end()
    experiment.step()
    assert (invalid.summary.state, len(experiment.summaries())) == ("invalid", 3)


def test_a_script_trusts_the_servers_own_certificate_and_no_other(
    api, server, settings_values, scripts, tmp_path
):
    tls, other = (certificate_from_an_authority(tmp_path / name) for name in ("own", "other"))
    server.close()
    secure = {"tls": tls, "api_url": api.url.replace("http", "https")}
    [trial] = StoredExperiment(server.enter_context(serving(settings_values | secure)), USER).trials
    variables = trial.variables(tmp_path)
    scripts.run("trial.report_validation(1, {'loss': 0.5})", **variables)
    assert trial.summary.best_value == 0.5
    distrustful = scripts.start(
        "pass", **variables | {"PAI_MASTER_CERTIFICATE": other.certificate_file}
    )
    assert "certificate is not trusted" in distrustful.communicate(timeout=60)[1]


@pytest.mark.parametrize(("own", "start"), [({}, ""), ({"PYTHONPATH": "/lib"}, "/lib:")])
def test_the_kit_fits_its_secret_and_keeps_the_images_python_path(own, start):
    parsed = parse_job(job_text(None), "job")
    job = equip(parsed.job, {"data": "x" * 500_000})
    plan = manifests.AttemptPlan(job, "0" * 16, USER, "default", 0, Settings())
    [secret] = manifests.secret_manifests(plan, parsed.secrets)
    files = {name: b64decode(content) for name, content in secret["data"].items()}
    assert sum(map(len, files.values())) < 2**20
    script = files["environment.sh"] + b'echo "$PYTHONPATH" "$PAI_TRIAL_FILE"'
    shown = subprocess.check_output(["/bin/sh"], input=script, env=own).decode()
    assert shown == f"{start}/pai/task/pai_client.zip /pai/task/trial.json\n"
    assert files.keys() >= {"pai_client.zip", "trial.json"}


def test_a_long_outage_costs_training_points_but_no_validation(monkeypatch, caplog):
    is_back, received = threading.Event(), []

    class AbsentServer:
        def add(self, reports, progress):
            if not is_back.is_set():
                raise OutageError
            received.extend(reports)

    monkeypatch.setattr(reporter, "MAX_BACKLOG_POINTS", 3)
    reports = [Report(group, 1, {"loss": 1}) for group in [*"abcde", "validation"]]
    sender = reporter.Reporter(AbsentServer())
    for report in reports:
        sender.add(report)
    is_back.set()
    sender.close()
    assert received == [*reports[:3], reports[-1]]
    assert caplog.text.count("only validations are kept") == 1
