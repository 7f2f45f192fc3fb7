from datetime import timedelta

import pytest

from pai_formats.jobs import parse_job
from pai_platform.jobs.completion import Result, attempt_result, retry_delay, runs_again
from pai_platform.jobs.states import Outcome
from pai_platform.jobs.tasks import tasks_of
from tests.support.job_texts import job_text, role

RESULTS = {"+": Outcome.SUCCEEDED, "x": Outcome.FAILED, "?": Outcome.LOST}


@pytest.mark.parametrize(
    ("rule", "tasks", "expected"),
    [
        # The first task is a server's, and the other three are the workers that the rule is for.
        ({}, ". ++.", None),
        ({}, ". +++", Outcome.SUCCEEDED),
        ({}, ". ..x", Outcome.FAILED),
        ({}, "x +++", Outcome.FAILED),
        ({"minSucceededInstances": 1}, ". .+.", Outcome.SUCCEEDED),
        ({"minSucceededInstances": -1}, ". +++", None),
        ({"minFailedInstances": 2}, ". x+.", None),
        ({"minFailedInstances": 2}, ". x+x", Outcome.FAILED),
        ({"minFailedInstances": -1}, "+ xxx", Outcome.SUCCEEDED),
        ({"minFailedInstances": -1}, ". ..?", Outcome.LOST),
    ],
)
def test_completion_rules(rule, tasks, expected):
    server = role(completion={"minSucceededInstances": -1})
    job = parse_job(job_text({"ps": server, "w": role(instances=3, completion=rule)}), "job").job
    marks = enumerate(tasks.replace(" ", ""))
    results = {rank: Result(RESULTS[mark], "") for rank, mark in marks if mark != "."}
    result = attempt_result(job, tasks_of(job), results)
    assert (result and result.outcome) == expected


INTERRUPTIONS = {Outcome.PREEMPTED, Outcome.MACHINE_FAULT, Outcome.LOST}


@pytest.mark.parametrize(
    ("changes", "also"),
    [
        ({"retries": 2}, set()),
        ({"retries": 3}, {Outcome.FAILED}),
        ({"retries": None}, {Outcome.FAILED}),
        ({"restart_on_success": True}, {Outcome.FAILED, Outcome.SUCCEEDED}),
    ],
)
def test_what_runs_again_after_two_retries(changes, also):
    job = parse_job(job_text(), "job").job.model_copy(update=changes)
    assert {outcome for outcome in Outcome if runs_again(job, outcome, 2)} == INTERRUPTIONS | also


def test_only_what_fails_quickly_backs_off():
    def delay(outcome, retries, minutes):
        return retry_delay(outcome, retries, timedelta(minutes=minutes)).total_seconds()

    assert [delay(Outcome.FAILED, n, 1) for n in (0, 1, 2, 3, 9, 10**6)] == [0, 1, 3, 7, 300, 300]
    assert delay(Outcome.FAILED, 9, 11) == delay(Outcome.PREEMPTED, 9, 1) == 0
