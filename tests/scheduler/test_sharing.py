"""Who goes first, and the caps."""

from collections import Counter

from pai_platform.scheduler import VirtualCluster, schedule
from tests.scheduler.builders import NOW, cluster, gang, gangs, machines, on, placed, queue, why


def started_by_initial(snapshot):
    return Counter(name[0] for name in placed(schedule(snapshot, NOW)))


def test_teams_get_their_guarantees_whoever_came_first():
    jobs = gangs("a", 20, team="a") + gangs("b", 20, team="b")
    snapshot = cluster(machines(2), jobs, teams={"a": 0.25, "b": 0.75})
    assert started_by_initial(snapshot) == {"a": 4, "b": 12}


def test_an_idle_teams_share_is_lent_by_weight():
    teams = {
        "a": VirtualCluster("a", 0.125, weight=1),
        "b": VirtualCluster("b", 0.375, weight=3),
        "idle": VirtualCluster("idle", 0.5, weight=4),
    }
    jobs = gangs("a", 20, team="a") + gangs("b", 20, team="b")
    assert started_by_initial(cluster(machines(2), jobs, teams=teams)) == {"a": 4, "b": 12}


def test_a_team_gains_nothing_by_more_users_nor_a_user_by_more_jobs():
    jobs = gangs("x", 40, team="a", user="x") + gangs("y", 8, team="a", user="y")
    jobs += gangs("z", 20, team="b", user="z")
    snapshot = cluster(machines(2), jobs, teams={"a": 0.5, "b": 0.5})
    assert started_by_initial(snapshot) == {"x": 4, "y": 4, "z": 8}


def test_machines_without_gpus_are_shared_by_cpu():
    jobs = gangs("x", 9, 0, cpus=8, user="x") + gangs("y", 20, 0, cpus=4, user="y")
    assert started_by_initial(cluster(machines(1, gpus=0), jobs)) == {"x": 4, "y": 8}


def test_past_use_breaks_a_tie():
    jobs = [gang("heavy", 8, user="heavy"), gang("light", 8, user="light")]
    snapshot = cluster(machines(1), jobs, past={("default", "heavy"): 100, ("default", "light"): 1})
    assert set(placed(schedule(snapshot, NOW))) == {"light"}


def test_under_fair_share_priority_orders_only_a_users_own_jobs():
    jobs = [gang("x-low", 8, user="x"), gang("y", 8, user="y")]
    jobs += [gang(f"x-high{i}", 8, user="x", priority=9) for i in range(2)]
    assert set(placed(schedule(cluster(machines(2), jobs), NOW))) == {"x-high0", "y"}


def test_priority_order_ignores_who_has_more():
    jobs = [gang("y", 8, user="y"), *gangs("x", 2, 8, user="x", priority=1), gang("z", 8, user="z")]
    decisions = schedule(cluster(machines(2), jobs, policy="priority"), NOW)
    assert set(placed(decisions)) == {"x0", "x1"}
    assert queue(decisions) == ["y", "z"]


def test_priority_order_still_honours_guarantees():
    jobs = gangs("a", 8, team="a", priority=9) + gangs("b", 8, team="b")
    snapshot = cluster(machines(1), jobs, teams={"a": 0.5, "b": 0.5}, policy="priority")
    assert started_by_initial(snapshot) == {"a": 4, "b": 4}


def test_a_team_stops_at_its_maximum_in_an_idle_pool():
    teams = {"a": VirtualCluster("a", 0.25, maximum=0.5)}
    decisions = schedule(cluster(machines(1), gangs("a", 5, team="a"), teams=teams), NOW)
    assert queue(decisions) == ["a4"]
    assert why(decisions, "a4").startswith("Virtual cluster a may hold at most 4 GPUs")


def test_a_users_cap_counts_all_their_teams_and_stops_nobody_else():
    jobs = [gang("more", team="b"), gang("no gpu", 0, team="b"), gang("other", team="b", user="y")]
    running = [on("n0", gang("held", 2, team="a"))]
    teams = {"a": 0.5, "b": 0.5}
    decisions = schedule(cluster(machines(1), jobs, running, teams=teams, max_gpus_per_user=2), NOW)
    assert set(placed(decisions)) == {"no gpu", "other"}
    assert why(decisions, "more").startswith("Pool default allows each user 2 GPUs")


def test_a_users_small_jobs_do_not_keep_their_large_one_above_the_cap():
    jobs = [gang("large", 4), gang("small")]
    snapshot = cluster(machines(1), jobs, [on("n0", gang("held"))], max_gpus_per_user=4)
    decisions = schedule(snapshot, NOW)
    assert queue(decisions) == ["large", "small"]
    assert why(decisions, "small").startswith("Job large is ahead of it")
