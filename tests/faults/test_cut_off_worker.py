"""A worker is cut off while it runs rank 0 of a trial that writes metrics, checkpoints, files."""

import json
from pathlib import Path

import pytest

from tests.support.admin import eventually
from tests.support.job_texts import PYTHON, role
from tests.support.lab import run_on
from tests.support.lab_clusters import Blueprint
from tests.support.lab_jobs import patiently, pods_of
from tests.support.outages import cut_off
from tests.support.services import copy_of, editing

pytestmark = [pytest.mark.lab, pytest.mark.long, pytest.mark.timeout(1500)]

# The master takes jobs and keeps files too, so that two machines are left for both.
BLUEPRINT = Blueprint(machines=3, hadoop=True, services=None, keys={"master-takes-jobs": True})
KUBERNETES_PORT, FILER_PORT = 6443, 14334
SHARED_FILES = ("rewritten", "unclosed", "at-sigterm")
FILES = (*SHARED_FILES, "hdfs://~/model")
REPORTS = ("start", "metrics", "new checkpoint", "begun checkpoint", "verdict")
EXPERIMENT = f"""
name: stubborn
entrypoint: python3 stubborn.py
environment: {{image: "{PYTHON}"}}
resources: {{slots_per_trial: 2}}
searcher: {{name: single, metric: attempt}}
max_restarts: 0
"""


@pytest.fixture(scope="module")
def admin(admin, machines, tmp_path_factory):
    """Each machine claims one GPU, so that two ranks need two machines."""
    admin = copy_of(admin, tmp_path_factory.mktemp("impatient"))
    with editing(admin.folder / "services-configuration.yaml") as sections:
        sections["rest-server"]["machine-lost-after"] = "10s"
    admin.paictl("service", "start", "-n", "rest-server", "storage", "hdfs")
    cards = {key: {"nvidia.com/gpu": "1"} for key in ("capacity", "allocatable")}
    for machine in machines:
        change = json.dumps({"status": cards})
        admin.kubectl("patch", "node", machine.name, "--subresource=status", "-p", change)
    return admin


class Training:
    def __init__(self, admin, machines, researcher):
        self._admin, self._machines = admin, machines
        self._researcher, self._client = researcher, researcher.client
        admin.kubectl("cordon", machines[0].name)
        self.id = self._client.experiments.create(EXPERIMENT, Path(__file__).with_name("trials")).id

    @property
    def trial(self):
        return self._client.experiments.trials(self.id)[0]

    def gets_going(self):
        """On the two workers, with a few steps saved."""
        eventually(lambda: any(trial.jobs for trial in self._client.experiments.trials(self.id)))
        self.job = self.trial.jobs[0].partition("~")[2]
        self._researcher.until(self.job, lambda _: "Step 3" in self._researcher.log(self.job), 400)
        self._admin.kubectl("uncordon", self._machines[0].name)
        name = self._researcher.running(self.job).tasks[0].machine
        [self.victim] = (machine for machine in self._machines if machine.name == name)
        self.others = [machine for machine in self._machines if machine != self.victim]

    def moves_while_the_old_attempt_insists(self):
        """Returns the record that the new attempt leaves."""
        self._researcher.until(self.job, lambda now: now.attempt == 1, 400)
        again = self._researcher.running(self.job)
        assert self.victim.name not in [task.machine for task in again.tasks]
        self._researcher.until(
            self.job, lambda _: "All is saved" in self._researcher.log(self.job), 400
        )
        run_on(self.victim, "cd /var/lib/kubelet/pods/*/volumes/*empty-dir/work && touch insist")
        before = self.record()
        self.old_attempt_prints(f"{write}: trying" for write in (*REPORTS, "hdfs", "shared file"))
        return before

    def old_attempt_prints(self, beginnings):
        """Since it was told to insist."""
        wanted = list(beginnings)

        def output():
            log = run_on(self.victim, "cat /var/log/pods/pai-jobs_*/task/*.log").stdout
            lines = log[log.find("start: trying") :]
            return all(beginning in lines for beginning in wanted) and lines

        assert ": written" not in eventually(output, 240)

    def old_attempt_runs(self):
        return "stubborn.py" in run_on(self.victim, "ps axww").stdout

    def record(self):
        """All that the old attempt might change."""
        results, trial = self._client.results, self.trial
        [metric] = results.metrics(trial.id)
        latest = max(results.checkpoints(trial=trial.id), key=lambda saved: saved.step)
        return {
            "trial": (trial.state, trial.step, trial.best_value, trial.restarts),
            "metric": dict(zip(metric.steps, metric.values, strict=True)),
            "checkpoint": (latest.step, latest.uuid),
            "files": {name: self._read(name) for name in FILES},
            "old log": self._researcher.log(self.job, attempt=0),
            "old attempt": self._researcher.api.get(f"jobs/{self.job}/attempts/0").json(),
        }

    def ends_having_changed_nothing(self, before):
        researcher = self._researcher
        eventually(lambda: len(pods_of(self._admin, researcher)) == 2, 300)
        assert not self.old_attempt_runs()
        # Only that machine has a GPU free: it takes tasks again, and has the files again.
        researcher.submit("probe", role(f'cd "$PAI_HOME"; cat {" ".join(SHARED_FILES)}', gpus=1))
        probe = researcher.until("probe", lambda status: status.has_ended, 400)
        assert (probe.tasks[0].machine, researcher.log("probe")) == (self.victim.name, "111")
        assert self.record() == before
        assert before["files"] == dict.fromkeys(FILES, b"1")
        assert before["metric"][before["checkpoint"][0]] == 1
        assert list(before["metric"]) == list(range(1, len(before["metric"]) + 1))
        assert f"Resuming after step {before['checkpoint'][0] - 1}" in researcher.log(self.job)

        go = self._admin.home / "go"
        go.touch()
        self._client.files.put(go, "go")
        ended = researcher.ended(self.job)
        assert (ended.state, ended.attempt, self.trial.restarts) == ("SUCCEEDED", 1, 0)
        assert "uses none of its retries" in researcher.events(self.job)["Retrying"]

    def erase(self):
        experiments = self._client.experiments
        if not experiments.get(self.id).ended_at:
            experiments.cancel(self.id)
            eventually(lambda: experiments.get(self.id).ended_at, 240)
        experiments.delete(self.id)

    def _read(self, name):
        return patiently(lambda: b"".join(self._client.files.read(name)))


@pytest.fixture
def training(admin, machines, researcher):
    training = Training(admin, machines, researcher)
    try:
        training.gets_going()
        yield training
    finally:
        training.erase()


def test_the_job_moves_and_the_old_attempt_ends_when_the_link_returns(training):
    with cut_off(training.victim, training.others):
        before = training.moves_while_the_old_attempt_insists()
        assert training.old_attempt_runs()
    training.ends_having_changed_nothing(before)


def test_an_old_attempt_that_reaches_all_but_kubernetes_is_refused_everywhere(training, machines):
    victim, master = training.victim, machines[0]
    with cut_off(victim, [master], KUBERNETES_PORT):
        with cut_off(victim, training.others):
            before = training.moves_while_the_old_attempt_insists()
        training.old_attempt_prints(
            [
                *(f"{report}: This attempt has ended or been replaced" for report in REPORTS),
                "hdfs: <urlopen error [Errno 111] Connection refused>",
            ]
        )
        knock = run_on(victim, f"bash -c '</dev/tcp/{master.address}/{FILER_PORT}'", check=False)
        assert "Connection refused" in knock.stderr
        assert training.old_attempt_runs()
        assert training.record() == before
    training.ends_having_changed_nothing(before)
