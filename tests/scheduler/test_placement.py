"""Gangs, pools, fit and GPU types."""

from dataclasses import replace

import pytest

from pai_platform.scheduler import TaskGroup, schedule
from tests.scheduler.builders import NOW, cluster, gang, machines, on, placed, size, why


def test_no_role_starts_until_every_role_has_a_place():
    roles = gang("pair", groups=(TaskGroup(1, size(8)), TaskGroup(1, size(8, cpus=2))))
    one_busy = cluster(machines(2), [roles], [on("n0", gang("other", 1))])
    assert not schedule(one_busy, NOW).placements
    assert sorted(placed(schedule(replace(one_busy, running=()), NOW))["pair"]) == ["n0", "n1"]


def test_nodes_come_in_the_order_of_the_roles():
    job = gang("job", groups=(TaskGroup(1, size(0, cpus=90)), TaskGroup(2, size(4))))
    nodes = machines(1, prefix="gpu") + machines(1, gpus=0, cpus=96, prefix="cpu")
    assert placed(schedule(cluster(nodes, [job]), NOW)) == {"job": ("cpu0", "gpu0", "gpu0")}


def test_a_gang_need_not_take_whole_machines():
    decisions = schedule(cluster(machines(2), [gang("twelve", 6, tasks=2)]), NOW)
    assert sorted(placed(decisions)["twelve"]) == ["n0", "n1"]


@pytest.mark.parametrize("need", [{"gpus": 5}, {"cpus": 40}, {"memory": 200_000}])
def test_every_resource_is_checked_on_each_machine(need):
    jobs = [gang(name, **need) for name in ("first", "second", "third")]
    decisions = schedule(cluster(machines(2), jobs), NOW)
    assert set(placed(decisions)) == {"first", "second"}


def test_a_machine_takes_no_more_pods_than_its_kubelet_would():
    jobs = [gang("most", 0, tasks=110, cpus=0, memory=1), gang("one more", 0, cpus=0, memory=1)]
    assert set(placed(schedule(cluster(machines(1), jobs), NOW))) == {"most"}


@pytest.mark.parametrize(("fit", "node"), [("best", "n1"), ("worst", "n2")])
def test_best_fit_takes_the_fullest_machine_and_worst_fit_the_emptiest(fit, node):
    running = [on("n0", gang("a", 7)), on("n1", gang("b", 5)), on("n3", gang("c", 2))]
    decisions = schedule(cluster(machines(4), [gang("new", 2)], running, fit=fit), NOW)
    assert placed(decisions) == {"new": (node,)}


@pytest.mark.parametrize(("fit", "machines_used"), [("best", 1), ("worst", 4)])
def test_the_fit_holds_for_the_tasks_of_one_gang(fit, machines_used):
    decisions = schedule(cluster(machines(4), [gang("job", 2, tasks=4)], fit=fit), NOW)
    assert len(set(placed(decisions)["job"])) == machines_used


def test_worst_fit_packs_a_gang_that_would_not_fit_spread_out():
    job = gang("job", groups=(TaskGroup(2, size(4, cpus=20)), TaskGroup(1, size(1, cpus=60))))
    assert placed(schedule(cluster(machines(2), [job], fit="worst"), NOW))


@pytest.mark.parametrize("asked", ["V100", "v100", "old-box"])
def test_a_gpu_type_names_a_model_or_a_machine_type(asked):
    nodes = machines(1, gpu_type="A100", prefix="a")
    nodes += machines(1, gpu_type="V100", machine_type="old-box", prefix="v")
    jobs = [gang(name, 8, gpu_type=asked) for name in ("first", "second")]
    decisions = schedule(cluster(nodes, jobs), NOW)
    assert placed(decisions) == {"first": ("v0",)}
    assert f"type {asked}" in why(decisions, "second")


def test_a_full_pool_neither_spills_into_another_nor_holds_it_up():
    nodes = machines(1) + machines(2, pool="fast", prefix="f")
    jobs = [gang("a", 8), gang("b", 8), gang("c", 8, pool="fast")]
    assert placed(schedule(cluster(nodes, jobs), NOW)) == {"a": ("n0",), "c": ("f0",)}


def test_a_machine_that_changed_pools_still_carries_its_old_jobs():
    nodes = machines(1, pool="fast")
    snapshot = cluster(nodes, [gang("new", 8, pool="fast")], [on("n0", gang("old", 1))])
    assert not schedule(snapshot, NOW).placements


def test_a_pool_that_was_removed_breaks_no_pass():
    snapshot = cluster(machines(1), [gang("orphan", pool="gone"), gang("fine")])
    assert "Pool gone has no machines" in why(schedule(snapshot, NOW), "orphan")
    not_yet_moved = replace(
        snapshot, nodes=(*snapshot.nodes, *machines(1, pool="gone", prefix="g"))
    )
    assert "fine" in placed(schedule(not_yet_moved, NOW))


def test_room_is_not_reused_until_the_job_that_is_ending_has_gone():
    ending = on("n0", gang("ending", 8), leaving=True)
    decisions = schedule(cluster(machines(1), [gang("next", 8)], [ending]), NOW)
    assert not decisions.placements
    assert not decisions.preemptions
    assert why(decisions, "next") == "It starts on n0 as soon as jobs that are ending have gone."
