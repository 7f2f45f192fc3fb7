"""What becomes of a job that kubelet evicts. tests/end_to_end/test_full_disks.py has kubelet."""

import pytest

from pai_platform import jobs
from pai_platform.jobs import State
from tests.jobs.scripted_cluster import shortage
from tests.support.job_texts import role


def evict(platform, job, message):
    job.pods[0].is_evicted(message)
    platform.settle()
    platform.settle(after=10)


def test_a_pool_may_limit_the_disk_without_reserving_it(platform_with):
    platform = platform_with(pools={"default": {"task_disk_limit_mib": 2048}})
    resources = platform.submit().pods[0].manifest["spec"]["containers"][0]["resources"]
    assert resources["limits"]["ephemeral-storage"] == "2048Mi"
    assert resources["requests"] == {"ephemeral-storage": "0"}


@pytest.mark.parametrize(
    "message",
    [
        "Pod ephemeral local storage usage exceeds the total limit of containers 2Gi. ",
        'Container task exceeded its local ephemeral storage limit "2Gi". ',
    ],
)
def test_a_task_over_its_limit_fails(platform, message):
    job = platform.submit().starts()
    evict(platform, job, message)
    assert job.summary.state == State.FAILED and "more than its 2 GiB" in job.summary.reason


def test_the_job_that_filled_the_disk_is_stopped_and_its_neighbour_runs_again(platform):
    filler = platform.submit(name="filler", jobRetryCount=3).starts()
    neighbour = platform.submit(name="neighbour").starts()
    evict(platform, filler, shortage("62914560Ki"))
    evict(platform, neighbour, shortage("3Gi"))
    assert filler.summary.state == State.STOPPED
    assert "filled the disk of node-1, where it had written 60 GiB" in filler.summary.reason
    assert "none of its retries" in neighbour.events["Retrying"]
    assert neighbour.starts().exits(0).summary.state == State.SUCCEEDED


def test_a_task_under_which_disks_keep_filling_is_stopped(platform):
    job = platform.submit().starts()
    evict(platform, job, shortage("60Gi", "memory"))
    evict(platform, job.starts(), shortage("40Ki"))
    evict(platform, job.starts(), "The node was low on resource: inodes. ")
    platform.kill_controller()
    platform.start_controller()
    assert job.starts().summary.state == State.RUNNING
    evict(platform, job, shortage("40Ki"))
    assert job.summary.state == State.STOPPED and "filled up 3 times" in job.summary.reason


def test_one_full_disk_is_one_eviction_however_many_tasks_it_ends(platform):
    job = platform.submit(role(instances=4), gang=False).starts()
    for _ in range(4):
        evict(platform, job, shortage("40Ki"))
    assert job.starts().exits(0).summary.state == State.SUCCEEDED


def test_a_machine_is_not_blamed_for_turning_a_task_away_from_a_full_disk(platform):
    job = platform.submit()
    evict(platform, job, "Pod was rejected: The node had condition: [DiskPressure]. ")
    assert "MachineFault" not in job.events and "nearly full" in job.events["Retrying"]
    assert job.pods[0].node == "node-1"


def test_the_disk_is_named_even_if_a_peer_crashes_first(platform):
    job = platform.submit(role(instances=2)).starts()
    job.pods[1].exits(1)
    platform.settle()
    evict(platform, job, shortage("60Gi"))
    assert "worker-0: It filled the disk" in job.events["OutOfDisk"]
    assert [event.reason for event in jobs.job_events(*job.id)].count("OutOfDisk") == 1
