"""Jobs that can never start."""

import pytest

from pai_platform.scheduler import TaskGroup, VirtualCluster, never_fits, schedule
from tests.scheduler.builders import NOW, cluster, gang, machines, on, placed, size, why

NODES = machines(2, gpu_type="A100") + machines(1, gpus=2, gpu_type="T4", prefix="small")


def test_a_task_that_fits_the_total_but_no_machine_is_refused_naming_the_largest():
    nodes = machines(1, 0, cpus=48) + machines(1, 0, cpus=50, prefix="big")
    assert never_fits(gang("job", 0, cpus=70), cluster(nodes)) == (
        "A task needs 70 CPUs and 1024 MB on one machine, and no machine of pool default has that "
        "much. The largest machine, big0, has 50 CPUs and 262144 MB for jobs. "
        "Ask for less in each task."
    )


def test_a_job_that_no_longer_fits_holds_up_no_other():
    jobs = [gang("seventy", 0, cpus=70), gang("forty", 0, cpus=40)]
    decisions = schedule(cluster(machines(2, 0, cpus=50), jobs), NOW)
    assert set(placed(decisions)) == {"forty"}
    assert not decisions.holds
    assert why(decisions, "seventy").startswith("It cannot start on the cluster as it is now.")


@pytest.mark.parametrize(
    ("job", "words"),
    [
        (gang("job", 12), "or split it into 2 tasks of 6 GPUs."),
        (gang("job", 5, tasks=3), "can hold only 2. The largest machine, n0, has 8 GPUs"),
        (gang("job", 4, gpu_type="t4"), "The largest machine, small0, has 2 GPUs"),
        (gang("job", gpu_type="H100"), "is of type H100. Choose one of A100, T4, or leave"),
        (gang("job", pool="nowhere"), "There is no pool nowhere. Choose one of: default."),
        (
            gang("job", groups=(TaskGroup(2, size(8)), TaskGroup(3, size(1)))),
            "need 19 GPUs at once, and pool default has 18 GPUs. The largest machine, n0,",
        ),
        (
            gang("job", groups=(TaskGroup(2, size(6)), TaskGroup(1, size(3)))),
            "No way was found to fit 2 tasks of 6 GPUs",
        ),
    ],
)
def test_a_refusal_says_what_would_work(job, words):
    assert words in never_fits(job, cluster(NODES))


def test_a_job_above_a_cap_is_refused():
    assert "allows each user 4" in never_fits(gang("job", 5), cluster(NODES, max_gpus_per_user=4))
    capped = cluster(machines(2), teams={"default": VirtualCluster("default", maximum=0.25)})
    assert "may hold at most 4 GPUs" in never_fits(gang("job", 5), capped)
    assert never_fits(gang("job", 4), capped) is None


def test_busy_or_cordoned_machines_are_no_ground_for_refusal():
    nodes = machines(1) + machines(1, unavailable="cordoned", prefix="c")
    snapshot = cluster(nodes, running=[on("n0", gang("busy", 8))])
    assert never_fits(gang("job", 8, tasks=2), snapshot) is None


def test_a_mixture_that_only_an_exact_search_can_pack_is_accepted_and_started():
    job = gang("job", groups=(TaskGroup(2, size(3)), TaskGroup(4, size(2))))
    assert never_fits(job, cluster(machines(2, gpus=7))) is None
    assert placed(schedule(cluster(machines(2, gpus=7), [job]), NOW))
