"""From a stand-in card's utilization, through Prometheus, to the job that holds it."""

import pytest

from tests.support.job_texts import role
from tests.support.lab_jobs import WAIT_FOR_GO, kill
from tests.support.services import editing
from tests.support.stand_in_gpus import UUIDS, gpu_machine

pytestmark = [pytest.mark.lab, pytest.mark.long, pytest.mark.timeout(1200)]

SERVICES = ("drivers", "rest-server")
POLICY = {"warn-after": "1m", "stop-after": "2m"}


@pytest.fixture(scope="module")
def gpus(admin, lab, tmp_path_factory):
    with gpu_machine(admin, lab, tmp_path_factory.mktemp("gpus"), SERVICES) as gpus:
        with editing(gpus.admin.folder / "services-configuration.yaml") as sections:
            sections["pools"] = {"default": {"idle-gpus": POLICY}}
        gpus.admin.paictl("service", "start", "-n", *SERVICES)
        yield gpus


def test_an_idle_job_is_warned_and_stopped_and_one_that_resumes_is_not(
    gpus, admin, lab, researcher
):
    for job in ("idle", "resumes"):
        researcher.submit(job, role("nvidia-smi -L", WAIT_FOR_GO, gpus=1))
    researcher.prints("resumes", "UUID")
    [card] = [index for index, uuid in enumerate(UUIDS) if uuid in researcher.log("resumes")]
    researcher.until("resumes", lambda status: "have been idle" in status.reason, 300)
    gpus.set_utilization(card, 60)
    researcher.prints("idle", "Unless it uses them, it is stopped at")
    kill(admin, lab, "scheduler")

    ended = researcher.until("idle", lambda status: status.has_ended, 300)
    assert ended.state == "STOPPED" and "takes idle GPUs back" in ended.reason
    assert researcher.until("resumes", lambda status: not status.reason).state == "RUNNING"
    assert "IdleWarningLifted" in researcher.events("resumes")
