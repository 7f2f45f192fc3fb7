"""Taking room back."""

import pytest

from pai_platform.scheduler import VirtualCluster, schedule
from tests.scheduler.builders import NOW, cluster, gang, gangs, machines, on, placed, victims, why
from tests.scheduler.simulator import Simulator

HALVES = {"a": 0.5, "b": 0.5}


def filling(node, prefix, how_many=8, **more):
    """One-GPU jobs, placed a second apart."""
    jobs = gangs(prefix, how_many, **more)
    return [on(node, job, placed_at=number) for number, job in enumerate(jobs)]


def test_a_team_takes_back_what_it_lent_from_the_newest_jobs():
    jobs, running = [gang("mine", 3, team="b", name="y~mine")], filling("n0", "a", team="a")
    decisions = schedule(cluster(machines(1), jobs, running, teams=HALVES), NOW)
    assert victims(decisions) == ["a5", "a6", "a7"]
    assert decisions.preemptions[0].reason == (
        "Preempted for job y~mine: it ran in borrowed room, and virtual cluster b needs its "
        "guaranteed share back."
    )


@pytest.mark.parametrize("policy", ["fair_share", "priority"])
def test_a_team_within_its_guarantee_loses_nothing_to_another(policy):
    running = filling("n0", "a", 4, team="a") + filling("n0", "b", 4, team="b", priority=9)
    jobs = gangs("more", 4, team="b", priority=9)
    snapshot = cluster(machines(1), jobs, running, teams=HALVES, policy=policy)
    assert not schedule(snapshot, NOW).preemptions


@pytest.mark.parametrize("maximum", [1, 0.5])
def test_a_second_user_gets_half_from_a_first_who_filled_the_teams_room(maximum):
    teams = {"default": VirtualCluster("default", 0.5, maximum)}
    running = filling("n0", "x", int(8 * maximum), user="x")
    ended = Simulator(cluster(machines(1), gangs("y", 8, user="y"), running, teams=teams)).run()
    assert ended.gpus_of("x") == ended.gpus_of("y") == len(ended.evictions) == 4 * maximum


def test_only_a_higher_priority_preempts_and_the_lowest_goes():
    running = [on("n0", gang("low", 4, priority=1)), on("n0", gang("middle", 4, priority=2))]
    for priority, evicted in [(1, []), (3, ["low"])]:
        jobs = [gang("new", 4, priority=priority)]
        snapshot = cluster(machines(1), jobs, running, policy="priority")
        assert victims(schedule(snapshot, NOW)) == evicted


def test_nobody_is_evicted_when_the_freed_gpus_would_be_scattered():
    running = []
    for node in machines(4):
        running += filling(node.name, f"{node.name}-high", 6, priority=1)
        running += filling(node.name, f"{node.name}-low", 2)
    jobs = [gang("whole machine", 8, priority=1), gang("small")]
    snapshot = cluster(machines(4), jobs, running[:-1], policy="priority")
    decisions = schedule(snapshot, NOW)
    assert not decisions.preemptions
    assert set(placed(decisions)) == {"small"}


def test_a_victim_that_a_larger_one_makes_needless_is_spared():
    running = [on("n0", gang("small", 1)), on("n0", gang("large", 7))]
    snapshot = cluster(machines(1), [gang("new", 4, priority=1)], running, policy="priority")
    assert victims(schedule(snapshot, NOW)) == ["large"]


def test_a_job_on_the_wrong_type_of_gpu_is_no_victim():
    nodes = machines(1, gpu_type="A100", prefix="a") + machines(1, gpu_type="T4", prefix="t")
    running = [on("a0", gang("on a100", 8, priority=1)), on("t0", gang("on t4", 8))]
    jobs = [gang("new", 8, priority=2, gpu_type="A100")]
    assert victims(schedule(cluster(nodes, jobs, running, policy="priority"), NOW)) == ["on a100"]


def test_a_pool_can_turn_preemption_off():
    jobs, running = [gang("mine", team="b")], filling("n0", "a", team="a")
    snapshot = cluster(machines(1), jobs, running, teams=HALVES, preemption=False)
    assert not schedule(snapshot, NOW).preemptions


@pytest.mark.parametrize("remembers", [True, False])
def test_the_room_goes_to_the_preemptor_after_the_warning_even_across_restarts(remembers):
    running = filling("n0", "a", team="a")
    snapshot = cluster(machines(1), running=running, teams=HALVES, warning_seconds=60)
    simulator = Simulator(snapshot, remembers=remembers)
    simulator.submit(gang("mine", 4, team="b"), at=100)
    for second in range(110, 160, 10):
        simulator.submit(gang(f"late{second}", team="a"), at=second)
    simulator.run()
    assert simulator.starts == {"mine": [161]}
    assert len(simulator.evictions) == 4


def test_a_job_has_its_minimum_run_time():
    jobs, running = [gang("mine", team="b")], [on("n0", gang("young", 8, team="a"), NOW)]
    snapshot = cluster(machines(1), jobs, running, teams=HALVES, minimum_run_seconds=300)
    early = schedule(snapshot, NOW + 299)
    assert not early.preemptions
    assert "minimum run time of pool default, 300 seconds" in why(early, "mine")
    assert victims(schedule(snapshot, NOW + 300)) == ["young"]


@pytest.mark.parametrize("teams", [HALVES, {"a": 0, "b": 0}])
def test_gangs_of_falling_size_do_not_evict_each_other_for_ever(teams):
    running = [on("n0 n0", job) for job in gangs("a", 4, tasks=2, team="a", user="x")]
    jobs = [gang(f"b{tasks}", tasks=tasks, team="b", user="y") for tasks in (6, 5, 4, 3)]
    ended = Simulator(cluster(machines(1), jobs, running, teams=teams)).run(max_passes=20)
    assert ended.gpus_of("x") == ended.gpus_of("y") == 4
    assert [for_whom for _, for_whom in ended.evictions] == ["b4", "b4"]
