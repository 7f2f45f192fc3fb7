"""The SDK with no server: alone, and with several ranks."""

import json
import signal

import pytest

from pai_client import PaiError, tracking
from pai_client.tracking.ranks import Ranks
from tests.support.postgres import free_port
from tests.tracking.scripts import expect, go_on, output_of

COUNT_TO = """
    if trial.restore():
        print((trial.restore() / "deep/model").read_text(), trial.metadata)
    for step in range(trial.step + 1, int(os.environ["LAST"]) + 1):
        trial.report_training(step, {"loss": float("nan") if step == 2 else step})
        with trial.checkpoint(step, {"epoch": step}) as folder:
            (folder / "deep").mkdir()
            (folder / "deep/model").write_text("model %d" % step)
"""


def test_a_second_run_resumes_only_in_a_folder_that_is_named(scripts, tmp_path):
    assert scripts.run(COUNT_TO, LAST=2, FOLDER="run") == ""
    assert scripts.run(COUNT_TO, LAST=3, FOLDER="run") == "model 2 {'epoch': 2}"
    lines = (tmp_path / "run/metrics.jsonl").read_text().splitlines()
    assert [json.loads(line)["training"]["loss"] for line in lines] == [1, "NaN", 3]

    assert scripts.run(COUNT_TO, LAST=1) == scripts.run(COUNT_TO, LAST=1) == ""
    assert len(list(tmp_path.glob("pai-runs/*/checkpoint-1/deep/model"))) == 2


def test_a_trial_file_overrides_the_defaults_leaf_by_leaf(tmp_path, monkeypatch):
    file = tmp_path / "trial.json"
    file.write_text('\ufeff{"hyperparameters": {"adam": {"lr": 0.5}}, "length": 7}\r\n')
    monkeypatch.setenv("PAI_TRIAL_FILE", str(file))
    with tracking.start({"adam": {"lr": 1, "eps": 2}, "depth": 3}, folder=tmp_path) as trial:
        assert trial.hyperparameters == {"adam": {"lr": 0.5, "eps": 2}, "depth": 3}
        assert (trial.length, trial.id) == (7, None)

    for text in ("{", "[]", '{"hyperparameters": 3}'):
        file.write_text(text)
        with pytest.raises(PaiError, match=r"trial\.json: It"):
            tracking.start(folder=tmp_path)


def test_a_checkpoint_that_goes_wrong_leaves_the_last_one_in_place(tmp_path):
    with tracking.start(folder=tmp_path) as trial:
        with trial.checkpoint(1) as folder:
            (folder / "model").write_text("good")
        with pytest.raises(ZeroDivisionError), trial.checkpoint(2) as folder:
            (folder / "model").write_text(str(1 / 0))
        with pytest.raises(PaiError, match="has no files"), trial.checkpoint(3):
            pass
        with pytest.raises(PaiError, match="'all' in the"), trial.checkpoint(4) as folder:
            (folder / "all").symlink_to(tmp_path)
    with pytest.raises(PaiError, match="closed"):
        trial.report_training(5, {"loss": 1})
    with tracking.start(folder=tmp_path) as trial:
        assert (trial.step, (trial.restore() / "model").read_text()) == (1, "good")


UNTIL_STOPPED = """
    for step in range(10**9):
        if trial.should_stop():
            break
        if step == 0:
            print("training")
    with trial.checkpoint(step, sharded=True) as folder:
        (folder / str(trial.rank)).write_text("shard")
    print(step, trial.stop_reason)
"""


def test_sigterm_lets_a_script_save_and_is_no_success(scripts, tmp_path):
    script = scripts.start(UNTIL_STOPPED, FOLDER="run")
    expect(script, "training")
    script.terminate()
    step, reason = output_of(script, code=143).split()
    assert reason == "terminated"
    assert (tmp_path / f"run/checkpoint-{step}/0").exists()


def test_sigterm_still_ends_a_script_that_never_asks_and_a_forked_worker(scripts):
    script = scripts.start("print('training'); input()")
    expect(script, "training")
    script.terminate()
    assert script.wait() == -signal.SIGTERM

    with_a_worker = """
        import multiprocessing
        trial.should_stop()
        context = multiprocessing.get_context("fork")
        started = context.Event()
        worker = context.Process(target=lambda: (started.set(), time.sleep(600)), daemon=True)
        worker.start(), started.wait(), worker.terminate(), worker.join()
        print(worker.exitcode, trial.should_stop())
    """
    assert scripts.run(with_a_worker) == "-15 False"


def start_ranks(scripts, body, size):
    shared = {"WORLD_SIZE": size, "MASTER_PORT": free_port() - 1, "FOLDER": "run"}
    return [
        scripts.start(body, RANK=rank, PAI_PREEMPTION_FILE=f"warning-{rank}", **shared)
        for rank in range(size)
    ]


def test_all_ranks_stop_at_one_step_whichever_hears_first(scripts, tmp_path):
    ranks = start_ranks(scripts, UNTIL_STOPPED, 3)
    for rank in ranks:
        expect(rank, "training")
    (tmp_path / "warning-2").touch()
    [last_words] = {output_of(rank) for rank in ranks}
    step, reason = last_words.split()
    assert reason == "preempted"
    assert sorted(p.name for p in (tmp_path / f"run/checkpoint-{step}").iterdir()) == list("012")


def test_a_rank_that_dies_does_not_leave_the_others_waiting(scripts):
    body = "trial.should_stop(); print('met'); input(); trial.should_stop()"
    chief, other = start_ranks(scripts, body, 2)
    expect(chief, "met")
    other.kill()
    go_on(chief)
    assert "Rank 0 cannot agree with the other ranks" in chief.communicate(timeout=60)[1]


def test_only_rank_0_is_recorded_and_needs_no_other(scripts, tmp_path):
    body = """
        trial.report_training(1, {"rank": trial.rank})
        with trial.checkpoint(1) as folder:
            (folder / "model").write_text(str(trial.rank))
    """
    for rank in (0, 1):
        scripts.run(body, RANK=rank, WORLD_SIZE=2, FOLDER="run")
    assert [path.read_text() for path in tmp_path.glob("run/*/model")] == ["0"]
    assert json.loads((tmp_path / "run/metrics.jsonl").read_text())["training"] == {"rank": 0}


@pytest.mark.parametrize(("rank", "words"), [("2", "no rank 2"), ("two", "RANK is 'two'")])
def test_a_rank_outside_the_world_is_refused(monkeypatch, rank, words):
    monkeypatch.setenv("RANK", rank)
    with pytest.raises(PaiError, match=words):
        Ranks(None, 2)
