"""When the controller stops an idle job. tests/interactive has the probe on real processes."""

import pytest

from pai_platform.jobs import State
from pai_platform.kube.api import KubernetesError
from tests.support.job_texts import role

QUIET = b"7 9\n---\n---\nunchanged\n"
BUSY = QUIET + b'"execution_state": "busy"\n'


@pytest.fixture
def answers(platform, monkeypatch):
    """What the probe says of each pod, by its name."""
    answers, hand_over = {}, platform.kubernetes.execute

    def execute(pod, command, stdin):
        if "activity" not in command:
            return hand_over(pod, command, stdin)
        if isinstance(answer := answers.get(pod, QUIET), Exception):
            raise answer
        return answer

    monkeypatch.setattr(platform.kubernetes, "execute", execute)
    return answers


def is_stopped_within(minutes, platform, job):
    for _ in range(minutes):
        platform.settle(after=60)
    return all(pod.is_told_to_end for pod in job.pods)


def test_an_idle_job_is_stopped_with_the_reason_and_not_retried(platform, answers):
    job = platform.submit(paictl={"idleTimeout": "5m"}, jobRetryCount=3).starts()
    unlimited = platform.submit(name="unlimited").starts()
    assert not is_stopped_within(4, platform, job)
    assert is_stopped_within(1, platform, job)
    job.exits(143)
    assert job.summary.state == State.STOPPED and "idle for 5 minutes" in job.summary.reason
    assert not is_stopped_within(5, platform, unlimited)


@pytest.mark.parametrize("answer", [BUSY, KubernetesError("The machine does not answer.")])
def test_one_task_that_is_busy_or_out_of_sight_keeps_the_job(platform, answers, answer):
    job = platform.submit(role(instances=2), paictl={"idleTimeout": "5m"}).starts()
    answers[job.pods[1].metadata["name"]] = answer
    assert not is_stopped_within(8, platform, job)
    answers.clear()
    assert not is_stopped_within(4, platform, job)
    assert is_stopped_within(4, platform, job)
