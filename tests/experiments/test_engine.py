import math
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import timedelta
from itertools import count

import pytest
from sqlalchemy import event

from pai_platform import accounts, experiments, jobs
from pai_platform.errors import ConflictExperimentError, ForbiddenUserError
from pai_platform.experiments import engine, rows, steering
from pai_platform.jobs.code import code_key, discard_unused_code
from pai_platform.store import utc_now
from tests.experiments.files import ASHA, RATE
from tests.experiments.scripted_experiment import USER, ScriptedExperiment
from tests.jobs.scripted_cluster import shortage
from tests.support.postgres import free_port


@pytest.fixture
def create(platform, monkeypatch):
    def reraise(*_):
        raise

    monkeypatch.setattr(engine.logger, "exception", reraise)
    return lambda searcher=None, **keys: ScriptedExperiment(
        platform, searcher, **{"hyperparameters": RATE} | keys
    )


def random(trials, **keys):
    return {"name": "random", "max_trials": trials, **keys}


def test_a_search_keeps_within_its_concurrency_and_finds_the_best(create):
    search = create(random(3, max_concurrent_trials=2, smaller_is_better=False))
    first, second = search.running()
    assert not first.reports(1, loss=0.5)
    first.reports(2, loss=0.2)
    first.exits()
    assert search.states == "completed running queued"
    for trial, value in zip(search.running(), (0.4, 0.1), strict=True):
        trial.reports(1, loss=value)
        trial.exits()
    done = search.summary
    assert (done.state, done.best_trial_id, done.best_value) == ("completed", first.id, 0.5)
    assert first.summary.hyperparameters != second.summary.hyperparameters


def test_a_trial_spans_machines_and_max_slots_holds_the_next_back(create):
    search = create(random(2), resources={"slots_per_trial": 6, "max_slots": 11})
    [trial] = search.running()
    assert search.states == "running"
    limits = [
        pod.manifest["spec"]["containers"][0]["resources"]["limits"] for pod in trial.job.pods
    ]
    assert [limit["nvidia.com/gpu"] for limit in limits] == ["3", "3"]


def test_a_trial_with_no_slots_sees_no_card(create):
    variables = {"environment_variables": ["NVIDIA_VISIBLE_DEVICES=all"]}
    [trial] = create(resources={"slots_per_trial": 0}, environment=variables).running()
    assert trial.job.pods[0].variables["NVIDIA_VISIBLE_DEVICES"] == "none"
    assert "NVIDIA" not in trial.job.detail.job.roles[0].script


def test_one_users_experiments_share_the_cards_by_weight(create):
    light, heavy = create(random(8)), create(random(8), resources={"weight": 3})
    assert (len(light.running()), len(heavy.running())) == (2, 6)


def test_nan_is_kept_and_ranks_last(create):
    search = create(random(4))
    trials = search.running()
    for trial, loss in zip(trials[1:], (math.nan, -math.inf, 0.3), strict=True):
        trial.reports(1, loss=loss)
    ranked = experiments.list_trials(
        search.database, experiments.TrialQuery(search.id, order="best")
    )
    assert [str(trial.best_value) for trial in ranked] == ["0.3", "nan", "-inf", "None"]
    assert search.summary.best_trial_id == trials[3].id


def test_only_reported_results_count_at_a_rung_and_each_once(create):
    slow, good, bad, fair = create(ASHA).running()
    for _ in range(3):
        assert not good.reports(1, loss=1)
    # Counted thrice, or beside the silent ones, `good` would leave room for a second.
    assert bad.reports(1, loss=3)
    assert bad.reports(1, loss=0), "a verdict is final"
    assert fair.reports(1, loss=2)
    assert not slow.reports(1, loss=1.5), "it is the second of four"


def test_a_stop_reaches_each_kind_of_script(create, monkeypatch):
    search = create(ASHA)
    best, deaf, polite, stubborn = search.running()
    best.reports(1, loss=1)
    assert all(t.reports(1, loss=9 + t.id) for t in (deaf, polite.listens(), stubborn.listens()))
    assert best.reports(4, loss=1)
    assert [t.is_signalled for t in (best, deaf, polite, stubborn)] == [False, True, False, False]

    for trial, code in ((best, 0), (deaf, 143), (polite, 0)):
        trial.exits(code)
    monkeypatch.setattr(rows, "utc_now", lambda: utc_now() + timedelta(seconds=61))
    search.settle()
    assert stubborn.is_signalled
    stubborn.exits(143)
    assert (search.states, search.summary.state) == (
        "completed stopped stopped stopped",
        "completed",
    )
    assert deaf.summary.reason == "At 1 batches, others did better."


def test_a_report_that_the_searcher_cannot_use_is_pointed_out(create):
    first, second, third, _ = create({**ASHA, "time_metric": "epochs"}).running()
    assert not first.reports(100, val_loss=1)
    assert "lacks the searcher's metric `loss`. It has: val_loss." in first.summary.reason
    assert not second.reports(100, loss=1)
    assert "lacks the `time_metric` `epochs`" in second.summary.reason
    assert not second.reports(200, loss=1, epochs=1)
    assert second.summary.reason == ""
    third.exits()
    assert "reported no validation metric `loss`" in third.summary.reason


def test_a_failed_trial_is_the_worst_at_its_rung(create):
    *failing, good, fair = create(ASHA, max_restarts=0).running()
    for trial in failing:
        trial.exits(1)
    good.reports(1, loss=1)
    assert not fair.reports(1, loss=2)


def test_restarts_are_counted_across_a_pause(create):
    search = create(max_restarts=1)
    [trial] = search.running()
    trial.exits(1)
    search.running()
    trial.listens()
    experiments.pause_experiment(search.database, search.id, by=USER)
    search.settle()
    assert not trial.is_signalled
    trial.exits(0)
    assert (search.states, search.summary.state) == ("paused", "paused")

    experiments.activate_experiment(search.database, search.id)
    search.running()
    assert (len(trial.summary.job_names), trial.summary.restarts) == (2, 1)
    trial.exits(7)
    assert (search.states, search.summary.state) == ("errored", "errored")
    assert "code 7" in search.summary.reason


def test_activating_before_the_pause_has_landed_loses_nothing(create):
    search = create()
    [trial] = search.running()
    trial.listens()
    experiments.pause_experiment(search.database, search.id, by=USER)
    search.settle()
    experiments.activate_experiment(search.database, search.id)
    trial.exits(0)
    search.running()
    assert search.states == "running"


def test_a_trial_that_the_platform_stops_has_the_reason_and_its_search_goes_on(create):
    search = create(random(2, max_concurrent_trials=1))
    [trial] = search.running()
    trial.job.pods[0].is_evicted(shortage("60Gi"))
    assert search.settle().states == "canceled queued"
    assert "filled the disk" in trial.summary.reason


def test_cancel_ends_running_and_waiting_trials_and_delete_erases_them(create):
    search = create(random(9, max_concurrent_trials=2), resources={"slots_per_trial": 8})
    [running] = search.running()
    database, artifacts = search.database, search.platform.artifacts
    with pytest.raises(ConflictExperimentError, match="Cancel it"):
        experiments.delete_experiment(database, artifacts, search.id)
    experiments.cancel_experiment(database, search.id, by=USER)
    search.settle()
    assert running.is_signalled
    running.exits(143)
    assert (search.states, search.summary.state) == ("canceled canceled", "canceled")
    with pytest.raises(ConflictExperimentError, match="cannot go on"):
        experiments.activate_experiment(database, search.id)

    experiments.delete_experiment(database, artifacts, search.id)
    assert (search.trials, jobs.count_jobs(database, jobs.JobQuery())) == ([], 0)


def test_a_trial_whose_job_is_stopped_and_deleted_makes_way(create):
    search = create(random(2, max_concurrent_trials=1))
    job = search.running()[0].job
    job.stop()
    job.exits(143)
    jobs.delete_job(search.database, search.platform.artifacts, *job.id[1:])
    assert search.settle().states == "canceled queued"


def test_an_invalid_trial_is_replaced_for_free(create):
    search = create(random(1))
    [invalid] = search.running()
    invalid.listens().reports(1, loss=0)
    invalid.calls(experiments.report_invalid_hyperparameters)
    invalid.exits()
    assert (search.states, search.summary.best_value) == ("invalid queued", None)


def test_tpe_proposes_from_the_stored_results(create):
    search = create(
        {"name": "tpe", "max_trials": 4, "startup_trials": 2, "max_concurrent_trials": 2}
    )
    while running := search.running():
        running[0].reports(1, loss=math.nan if running[0].id == 1 else 1 / running[0].id)
        running[0].exits()
    assert search.summary.state == "completed"
    assert len({trial.summary.hyperparameters["rate"] for trial in search.trials}) == 4


def test_a_step_cut_off_at_any_statement_loses_and_doubles_nothing(create):
    axis = {"n": {"type": "categorical", "vals": [1, 2, 3]}}
    search = create({"name": "grid", "max_concurrent_trials": 2}, hyperparameters=axis)
    search.running()[0].job.exits()

    class Killed(BaseException): ...

    def die_when_due(*_):
        if next(statements) == due:
            raise Killed

    event.listen(search.database.engine, "before_cursor_execute", die_when_due)
    for due in count():  # noqa: B007
        statements = count()
        with suppress(Killed):
            search.step()
            break
    event.remove(search.database.engine, "before_cursor_execute", die_when_due)
    assert due > 10
    assert [trial.summary.hyperparameters["n"] for trial in search.trials] == [1, 2, 3]
    assert jobs.count_jobs(search.database, jobs.JobQuery()) == 3


def test_two_servers_start_each_trial_once(create):
    search = create(random(30, max_concurrent_trials=25))
    with ThreadPoolExecutor(4) as servers:
        list(servers.map(lambda _: search.step(), range(8)))
    assert len(search.trials) == jobs.count_jobs(search.database, jobs.JobQuery()) == 25


def test_a_search_waits_while_its_owner_is_disabled_and_ends_with_the_account(create):
    search = create()
    database, settings = search.database, search.platform.settings
    accounts.users.set_disabled(database, settings, USER, True)
    assert (search.settle().states, "disabled" in search.summary.reason) == ("", True)
    accounts.users.remove(database, settings, USER)
    accounts.users.create(database, settings, USER, accounts.users.Changes())
    experiments.Engine(database, settings).run_pass(sweep=True)
    assert (search.states, search.summary.state) == ("", "canceled")


def test_no_trial_starts_while_its_owner_has_too_many_jobs(create, monkeypatch):
    monkeypatch.setattr(steering, "MAX_UNFINISHED_JOBS", 2)
    create(random(2)).settle()
    second = create().settle()
    assert (second.states, "has 2 jobs" in second.summary.reason) == ("", True)


def test_the_code_of_an_experiment_with_no_job_is_kept(create):
    search = create()
    artifacts, key = search.platform.artifacts, code_key(USER, "0" * 64)
    artifacts.append(key, b"code")
    with search.database.transaction() as session:
        rows.lock_experiment(session, search.id).code_sha256 = "0" * 64
        discard_unused_code(session, artifacts, utc_now() + timedelta(days=30))
    assert artifacts.size(key)


def test_bind_mounts_reach_only_into_what_the_admin_has_listed(platform_with):
    named = {
        "scratch": {"claim": "scratch", "path": "/mnt/scratch"},
        "closed": {"claim": "closed", "path": "/mnt/closed", "groups": ["vision"]},
    }
    platform = platform_with(storage={"named": named})

    def mounting(path):
        mount = {"host_path": path, "container_path": "/data", "read_only": True}
        return ScriptedExperiment(platform, bind_mounts=[mount])

    for path in ("/", "/mnt/scratch/../../etc", "/mnt/scratch2", "/mnt/closed"):
        with pytest.raises(ForbiddenUserError, match=r"open: /mnt/scratch\. Ask an admin"):
            mounting(path)
    [pod] = mounting("/mnt/scratch/sets/a").running()[0].job.pods
    wanted = {"name": "scratch", "mountPath": "/data", "readOnly": True, "subPath": "sets/a"}
    assert wanted in pod.manifest["spec"]["containers"][0]["volumeMounts"]


@pytest.mark.parametrize("is_configured", [False, True])
def test_a_trial_is_told_of_hdfs_even_while_that_is_down(platform_with, is_configured):
    off = {"webhdfs_url": f"http://127.0.0.1:{free_port()}", "is_configured": is_configured}
    [pod] = ScriptedExperiment(platform_with(hdfs=off)).running()[0].job.pods
    given = {each["name"] for each in pod.manifest["spec"]["containers"][0]["env"]}
    assert ({"PAI_WEBHDFS_URI", "HADOOP_USER_NAME"} <= given) == is_configured
