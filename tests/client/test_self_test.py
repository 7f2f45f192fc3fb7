"""The end-to-end test's own logic. The lab test shows it running in a cluster."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from pai_platform import jobs, self_test
from pai_platform.settings import SELF_TEST_USER
from tests.client.helpers import run_next_job


@pytest.fixture
def run_with_a_machine(api, tmp_path):
    def run():
        with ThreadPoolExecutor() as pool:
            machine = pool.submit(run_next_job, api, SELF_TEST_USER, tmp_path / "task")
            return self_test.run_once(api.settings), machine.result()

    return run


def test_it_passes_with_no_gpu_and_keeps_only_its_latest_job(api, run_with_a_machine):
    run_with_a_machine()
    result, job = run_with_a_machine()
    assert (result.ok, result.seconds_to_next, job.gpu_count) == (True, 1800, 0)
    assert "a job ran on node-1" in result.text
    assert [kept.name for kept in jobs.list_jobs(api.database, jobs.JobQuery())] == [job.name]


@pytest.mark.parametrize(
    ("program", "complaint"), [("print('answer 0')", "lacks the right answer"), ("1/0", "FAILED")]
)
def test_a_wrong_run_fails_it(run_with_a_machine, monkeypatch, program, complaint):
    monkeypatch.setattr(self_test, "_PROGRAM", program)
    result, _ = run_with_a_machine()
    assert not result.ok
    assert complaint in result.text


def test_a_job_that_never_starts_fails_it_and_is_stopped_by_the_next_run(api):
    assert "still WAITING" in self_test.run_once(api.settings, job_seconds=0).text
    self_test.run_once(api.settings, job_seconds=0)
    found = jobs.list_jobs(api.database, jobs.JobQuery())
    assert [job.stop_requested for job in found] == [False, True]


def test_it_tries_again_soon_when_the_server_is_away(api, server):
    server.close()
    result = self_test.run_once(api.settings)
    assert (result.ok, result.seconds_to_next) == (False, self_test.SECONDS_AFTER_OUTAGE)
    assert "does not answer" in result.text
