"""Metrics on the real server: sent, printed, limited and read."""

import json
import math

import pytest
from sqlalchemy import event, select

from pai_formats.metrics import Report
from pai_platform.api.routes import results
from pai_platform.jobs import Outcome
from pai_platform.store.experiment_tables import TrialRow
from pai_platform.tracking import points, printed
from tests.client.helpers import USER

HALVING = {
    "name": "adaptive_asha",
    "metric": "loss",
    "max_trials": 4,
    "max_time": 8,
    "time_metric": "batches",
    "mode": "aggressive",
    "divisor": 2,
}


def curves(client, trial, **which):
    found = client.results.metrics(trial.id, **which)
    return {f"{s.group}/{s.name}": dict(zip(s.steps, s.values, strict=True)) for s in found}


def test_nan_and_infinity_are_stored_and_shown_but_never_best(trial, client, logged_in):
    for step, loss in enumerate([math.nan, 0.3, -math.inf, math.inf]):
        trial.validate(step, loss)
    assert trial.summary.best_value == 0.3
    assert repr(client.results.metrics(trial.id)[0].values) == "[nan, 0.3, -inf, inf]"
    shown = json.loads(logged_in("trial", "metrics", trial.id, "--json").out)
    assert [row["value"] for row in shown] == ["NaN", 0.3, "-Infinity", "Infinity"]
    assert logged_in("trial", "metrics", trial.id, "--csv").out.splitlines()[:4] == [
        "GROUP,NAME,STEP,VALUE",
        "validation,loss,0,nan",
        "validation,loss,1,0.3",
        "validation,loss,2,-inf",
    ]


def test_a_result_counts_once_although_it_is_repeated_and_trained_again(create, api, client):
    first, second, *_ = create(HALVING).trials
    assert first.validate(2, 0.1) is first.validate(2, 0.1) is None
    first.job.end(Outcome.LOST, retry=True)
    assert first.start().validate(2, 0.9) is None

    with api.database.transaction() as session:
        rungs = session.scalars(select(TrialRow.rung_scores).order_by(TrialRow.id)).all()
    assert rungs == [[0.1], [], [], []]
    [series] = client.results.metrics(first.id)
    assert (series.total, series.values) == (1, [0.9])
    assert second.validate(2, 0.5) == "finished"


def test_a_full_batch_of_validations_takes_few_statements(create, api):
    trial, statements = create({**HALVING, "max_time": 4000}).trials[0], []
    reports = [Report("validation", step, {"loss": 1 / step}) for step in range(1, 5001)]
    with api.database.transaction() as session:
        event.listen(session.connection(), "before_cursor_execute", lambda *_: statements.append(1))
        points.show_to_searcher(session, trial.id, reports)
    assert 0 < len(statements) < 20
    assert (trial.summary.reason, trial.summary.step) == ("It reached the top rung.", 5000)


def test_a_batch_with_one_fault_changes_nothing(trial, client):
    good = ("validation", 1, {"loss": 1})
    for bad, status, words in [
        (("training", -1, {"loss": 1}), 400, "reports.1.1: Input should be greater"),
        (("training", 1, {"loss": "high"}), 400, "valid number"),
        (("training", 1, {"lo\0ss": 1}), 400, "cannot name a metric"),
        (("", 1, {"loss": 1}), 400, "cannot name a metric"),
        (("training", 1, dict.fromkeys(range(5000), 1)), 413, "at most 5,000 points"),
    ]:
        refusal = trial.send(good, bad)
        assert (refusal.status_code, words in refusal.text) == (status, True), refusal.text
    for body in (b"", b"\xff", b"[" * 100_000):
        assert trial.http.post("/api/v2/task/reports", content=body).status_code == 400
    assert (client.results.metrics(trial.id), trial.summary.best_value) == ([], None)


def test_a_trial_at_its_limits_is_warned_and_can_still_validate(trial, client, monkeypatch):
    answer = trial.send(*(("training", n, {f"loss-{n}": 1}) for n in range(950)))
    assert "has 900 metrics, so new ones are dropped" in answer.json()["warning"]
    monkeypatch.setattr(points, "MAX_POINTS", points.RESERVED_POINTS + 900)
    answer = trial.send(("training", 7, {"loss-0": 1}), ("validation", 7, {"loss": 2}))
    assert "has 900 points, so more of training are dropped" in answer.json()["warning"]
    assert sum(series.total for series in client.results.metrics(trial.id)) == 901
    assert curves(client, trial, group="validation") == {"validation/loss": {7: 2}}


def test_thinning_keeps_the_ends_and_every_spike(trial, client, monkeypatch):
    spikes = {777: 50, 1500: -50, 2222: math.inf}
    losses = {step * 10**12: spikes.get(step, math.sin(step)) for step in range(1, 2501)}
    trial.send(*(("training", s, {"loss": v, "lr": 1}) for s, v in losses.items()))

    thinned = curves(client, trial, name="loss", points=20)["training/loss"]
    assert 10 < len(thinned) <= 20
    assert thinned.items() <= losses.items()
    assert {step // 10**12 for step in thinned} >= {1, *spikes, 2500}
    monkeypatch.setattr(results, "MAX_ANSWER_POINTS", 1000)
    assert curves(client, trial)["training/loss"] == losses


def line(step, loss):
    return f"PAI_METRICS {json.dumps({'step': step, 'validation': {'loss': loss}})}".encode()


def test_printed_lines_are_read_whole_and_to_the_last(experiment, trial, api, client):
    trial.job.write(b"epoch 1\r" + line(1, 5) + b"\r\n" + line(2, 4)[:-3])
    printed.collect_from_running(api.database, experiment.artifacts)
    assert curves(client, trial) == {"validation/loss": {1: 5}}

    trial.job.write(line(2, 4)[-3:] + b"\nPAI_METRICS {oops\n" * 3 + b"." * 3 * 2**20 + line(3, 3))
    trial.job.end(Outcome.FAILED, retry=True)
    trial.start().job.write(b"+ echo '" + line(9, 0) + b"'\n" + line(4, math.nan)).end()
    experiment.step()
    assert repr(curves(client, trial)) == "{'validation/loss': {1: 5.0, 2: 4.0, 3: 3.0, 4: nan}}"
    assert (trial.summary.state, trial.summary.best_value) == ("completed", 3)

    events = api.as_user(USER).get(f"/api/v2/jobs/{trial.summary.job_names[0]}/events").json()
    [told] = [event["message"] for event in events["data"] if event["reason"] == "BadMetrics"]
    assert "'PAI_METRICS {oops' is skipped. The line is not a JSON object" in told


@pytest.mark.parametrize(("loss", "state"), [(0.05, "RUNNING"), (0.5, "STOPPING")])
def test_a_script_that_prints_is_stopped_by_its_searcher(create, api, client, loss, state):
    experiment = create(HALVING)
    first, second, *_ = experiment.trials
    first.validate(2, 0.1)
    second.job.write(line(2, loss) + b"\n")
    printed.collect_from_running(api.database, experiment.artifacts)
    assert client.status(second.summary.job_names[0]).state == state
