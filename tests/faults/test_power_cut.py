"""All machines lose their power under running jobs. From then on, the admin only looks."""

import time
from pathlib import Path

import httpx
import pytest

from tests.support.admin import eventually
from tests.support.belongings import plant
from tests.support.hadoop import HadoopClient
from tests.support.job_texts import PYTHON, role
from tests.support.lab import run_on
from tests.support.lab_clusters import Blueprint
from tests.support.outages import await_services, power_cut
from tests.support.services import states

pytestmark = [pytest.mark.lab, pytest.mark.long, pytest.mark.timeout(2400)]

BLUEPRINT = Blueprint(machines=3, hadoop=True, keys={"master-takes-jobs": True})
SCRIPTS = Path(__file__).with_name("trials")
WORD_COUNT = Path(__file__).parents[2] / "examples/mapreduce/word-count.sh"
HOMES = "/run/paictl-storage/mount/pai/homes"
EXPERIMENT = f"""
name: resuming
entrypoint: python3 resuming.py
environment: {{image: "{PYTHON}"}}
searcher: {{name: single, metric: loss}}
max_restarts: 0
"""


def test_everything_comes_back_by_itself(admin, machines, researcher, tmp_path):
    client, experiments = researcher.client, researcher.client.experiments
    services = [name for name, state in states(admin).items() if state == "ready"]
    assert {"postgresql", "webportal", "prometheus", "hadoop-node-manager"} <= set(services)
    belongings = plant(admin, users=1)
    before = belongings.read()
    code = {"code": client.upload_code(SCRIPTS)}
    researcher.submit("gang", role("python3 impatient.py", instances=2), paictl=code)
    experiment = experiments.create(EXPERIMENT, SCRIPTS).id
    [trial] = eventually(lambda: [each for each in experiments.trials(experiment) if each.jobs])
    trials_job = trial.jobs[0].partition("~")[2]
    for job, index, text in (("gang", 0, "Whole"), ("gang", 1, "Whole"), (trials_job, 0, "Saved")):
        researcher.prints(job, text, index=index)

    power_cut(machines)
    powered_at = time.time()

    eventually(lambda: answers(f"{admin.api_url}/healthz"), 900)
    for job in ("gang", trials_job):
        ended = researcher.until(job, lambda status: status.has_ended, 900)
        assert (ended.state, ended.attempt) == ("SUCCEEDED", 1), researcher.log(job)
        assert "uses none of its retries" in researcher.events(job)["Retrying"]
    assert "Whole" in researcher.log("gang", attempt=0)
    assert client.results.metrics(trial.id)[0].values == [2, 1]
    eventually(lambda: experiments.get(experiment).ended_at)
    experiments.delete(experiment)
    assert belongings.read() == before

    await_services(admin, services)
    admin.paictl("cluster", "status")
    for machine in machines:
        run_on(machine, f"ls {HOMES}/{researcher.name}.*/rank-0-attempt-1")
    gateway = f"http://{machines[0].address}"
    portal = httpx.get(gateway, follow_redirects=True, trust_env=False, timeout=60)
    assert 'name="password"' in portal.raise_for_status().text
    eventually(lambda: targets_seen_since(powered_at, admin, gateway) == 2 * len(machines) + 1)
    (tmp_path / "text").write_text("to be or not to be\n")
    counted = HadoopClient(admin.config, tmp_path).run(WORD_COUNT, tmp_path / "text", user="ada")
    assert "be\t2\n" in counted.stdout


def answers(url):
    try:
        return httpx.get(url, trust_env=False).is_success
    except httpx.TransportError:
        return False


def targets_seen_since(moment, admin, gateway):
    """Each machine's kubelet and node-exporter, and the REST server."""
    with admin.client() as client:
        login = {"Authorization": f"Bearer {client.login('admin', admin.password)}"}
    query = {"query": f"up == 1 and timestamp(up) > {moment}"}
    url = f"{gateway}/prometheus/api/v1/query"
    found = httpx.get(url, params=query, headers=login, trust_env=False, timeout=60)
    return len(found.raise_for_status().json()["data"]["result"])
