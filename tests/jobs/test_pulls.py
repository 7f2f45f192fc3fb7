"""A pull is given up for making no progress, and only after half a day for taking long."""

from pai_platform.jobs import Outcome, State


def minutes_pass(platform, count):
    for _ in range(count):
        platform.settle(after=60)
        platform.settle()


def test_a_pull_may_outlast_the_start_deadline_and_its_own_event(platform):
    job = platform.submit()
    (pod,) = job.pods
    pod.last_event = "Pulling"
    minutes_pass(platform, 20)
    pod.last_event = ""
    platform.settle(after=5 * 3600)
    pod.last_event = "Pulled"
    minutes_pass(platform, 1)
    assert job.pods == [pod] and job.starts().summary.state == State.RUNNING


def test_a_pull_that_never_ends_does_not_hold_its_place_for_ever(platform):
    job = platform.submit()
    (pod,) = job.pods
    pod.last_event = "Pulling"
    platform.settle(after=11 * 3600)
    assert job.pods == [pod]
    platform.settle(after=3601)
    assert pod not in job.pods


def test_a_start_that_hangs_on_something_else_is_given_up(platform):
    job = platform.submit()
    (pod,) = job.pods
    pod.last_event = "FailedMount"
    minutes_pass(platform, 16)
    assert pod not in job.pods and "did not start within 900 seconds" in job.events["Retrying"]


def test_a_second_try_is_waited_for_until_it_fails_too(platform):
    job = platform.submit(image="team/huge")
    (pod,) = job.pods
    pod.waits("ErrImagePull", "connection reset")
    pod.last_event = "Pulling"
    minutes_pass(platform, 30)
    assert job.summary.state == State.STARTING
    pod.last_event = "Failed"
    minutes_pass(platform, 1)
    assert job.summary.outcome == Outcome.CANNOT_START
    assert "paictl image load" in job.summary.reason


def test_only_the_clusters_own_tags_are_looked_up_at_each_start(platform):
    def policy(name, image):
        (pod,) = platform.submit(name=name, image=image).pods
        return pod.manifest["spec"]["containers"][0]["imagePullPolicy"]

    assert policy("pushed", "pai.internal/ada/tool:1") == "Always"
    assert policy("loaded", "team/tool:latest") == "IfNotPresent"
