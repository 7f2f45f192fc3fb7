"""Whole workloads: nobody starves, and shares settle where they should."""

import random

import pytest

from pai_platform.scheduler import VirtualCluster
from tests.scheduler.builders import cluster, gang, gangs, machines
from tests.scheduler.simulator import Simulator

LONGEST_SMALL_JOB, WARNING = 60, 10


@pytest.mark.parametrize("owner", ["small", "another"])
@pytest.mark.parametrize("preemption", [True, False])
@pytest.mark.parametrize("policy", ["fair_share", "priority"])
def test_a_stream_of_small_jobs_cannot_starve_one_that_needs_everything(policy, preemption, owner):
    rng = random.Random(0)
    pool = {"policy": policy, "preemption": preemption, "warning_seconds": WARNING}
    simulator = Simulator(cluster(machines(2, gpus=4), **pool))
    for second in range(0, 400, 6):
        simulator.submit(
            gang(f"s{second}", user="small"), second, rng.randint(20, LONGEST_SMALL_JOB)
        )
    simulator.submit(gang("large", 4, tasks=2, user=owner), at=100, duration=30)
    simulator.run(until=400)
    assert simulator.starts["large"][0] <= 100 + LONGEST_SMALL_JOB + WARNING + 1
    assert "large" in simulator.finished


def test_a_large_job_is_not_starved_by_a_stream_of_new_users():
    simulator = Simulator(cluster(machines(2, gpus=4), warning_seconds=WARNING))
    for second in range(0, 400, 6):
        simulator.submit(gang(f"s{second}", user=f"u{second}"), second, 40)
    simulator.submit(gang("large", 4, tasks=2), at=100, duration=30)
    assert "large" in simulator.run(until=400).finished


def test_two_gangs_that_each_need_most_of_the_cluster_both_finish_undisturbed():
    simulator = Simulator(cluster(machines(3)))
    for user in "xy":
        simulator.submit(gang(user, 4, tasks=4, user=user), duration=100)
    assert simulator.run().finished == {"x": 100, "y": 200}
    assert not simulator.evictions


@pytest.mark.parametrize("preemption", [True, False])
def test_shares_settle_by_team_and_then_by_user_whoever_came_first(preemption):
    rng = random.Random(0)
    teams = {name: VirtualCluster(name, part, 1, part) for name, part in [("a", 0.25), ("b", 0.75)]}
    simulator = Simulator(cluster(machines(2), teams=teams, preemption=preemption))
    for user, team, arrival in [("x", "a", 0), ("y", "b", 10), ("z", "b", 20)]:
        for job in gangs(user, 32, user=user, team=team):
            simulator.submit(job, arrival, rng.randint(50, 100))
    settled = 25 if preemption else 125
    evictions_to_settle = len(simulator.run(until=settled).evictions)
    for moment in range(settled, 250, 5):
        simulator.run(until=moment)
        assert [simulator.gpus_of(user) for user in "xyz"] == [4, 6, 6]
    assert len(simulator.evictions) == evictions_to_settle
