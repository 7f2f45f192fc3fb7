"""Random clusters and jobs. The simulator checks room, gangs, caps and reasons in every pass."""

import random
from dataclasses import replace
from itertools import product

import pytest

from pai_platform.scheduler import Node, Resources, TaskGroup, VirtualCluster, never_fits, schedule
from tests.scheduler.builders import cluster, gang, size
from tests.scheduler.simulator import Simulator

SEEDS = range(25)


def random_cluster(rng):
    has_gpus = rng.random() < 0.85
    nodes = [
        Node(
            f"n{i}",
            "default" if i == 0 or rng.random() < 0.85 else "other",
            Resources(
                rng.choice([0, 2, 4, 8, 8]) * has_gpus,
                rng.choice([8, 16, 32]) * 1000,
                rng.choice([16, 64]) * 1024,
                rng.choice([6, 110]),
            ),
            rng.choice(["A100", "V100"]),
        )
        for i in range(rng.randint(1, 6))
    ]
    teams = {
        name: VirtualCluster(
            name, rng.choice([0, 0.2, 0.3, 0.5]), rng.choice([0.6, 1, 1]), rng.choice([1, 1, 3])
        )
        for name in "abc"[: rng.randint(1, 3)]
    }
    return cluster(
        nodes,
        teams=teams,
        policy=rng.choice(["fair_share", "fair_share", "priority"]),
        fit=rng.choice(["best", "worst"]),
        preemption=rng.random() < 0.8,
        minimum_run_seconds=rng.choice([0, 0, 40]),
        warning_seconds=rng.choice([0, 15]),
        max_gpus_per_user=rng.choice([None, None, 6]),
    )


def random_gangs(rng, snapshot, how_many):
    """Only such as a submission would accept."""
    for number in range(how_many):
        groups = tuple(
            TaskGroup(
                rng.choice([1, 1, 1, 2, 3]),
                size(
                    rng.choice([0, 1, 1, 2, 4, 8]), rng.choice([1, 2, 6]), rng.choice([512, 9000])
                ),
                rng.choice(["", "", "", "", "a100"]),
            )
            for _ in range(rng.choice([1, 1, 1, 2]))
        )
        job = gang(
            f"j{number}",
            groups=groups,
            user=rng.choice("uvwx"),
            team=rng.choice(sorted(snapshot.virtual_clusters)),
            pool=rng.choice(snapshot.nodes).pool,
            priority=rng.choice([0, 0, 0, 1, 2]),
            preemptible=rng.random() < 0.9,
            time_limit_seconds=rng.choice([None, None, 300]),
        )
        if not never_fits(job, snapshot):
            yield job


def busy_simulator(seed, *, endless=False, remembers=True):
    rng = random.Random(seed)
    snapshot = random_cluster(rng)
    simulator = Simulator(snapshot, remembers=remembers)
    for job in random_gangs(rng, snapshot, 45):
        if endless:
            simulator.submit(replace(job, time_limit_seconds=None), rng.randrange(200))
        else:
            simulator.submit(job, rng.randrange(400), rng.randint(5, 300))
    return simulator


@pytest.mark.parametrize("seed", SEEDS)
def test_every_accepted_job_finishes(seed):
    simulator = busy_simulator(seed, remembers=seed % 5 > 0).run()
    assert not simulator.waiting
    assert not simulator.running


@pytest.mark.parametrize("seed", SEEDS)
def test_with_no_new_input_evictions_stop(seed):
    simulator = busy_simulator(seed, endless=True).run(max_passes=600)
    snapshot = simulator.snapshot()
    for _ in range(3):
        decisions = schedule(snapshot, simulator.now + 10_000)
        assert not decisions.preemptions
        snapshot = replace(snapshot, holds=decisions.holds)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_order_of_the_input_changes_nothing(seed):
    simulator = busy_simulator(seed).run(until=250)
    snapshot, rng = replace(simulator.snapshot(), holds=()), random.Random(seed)
    shuffled = {
        name: tuple(rng.sample(getattr(snapshot, name), len(getattr(snapshot, name))))
        for name in ("nodes", "waiting", "running")
    }
    assert schedule(replace(snapshot, **shuffled), 300) == schedule(snapshot, 300)


@pytest.mark.parametrize("seed", SEEDS)
def test_machines_that_fail_or_shrink_break_no_rule(seed):
    simulator, rng = busy_simulator(seed).run(until=200), random.Random(seed)
    healthy = simulator.base
    damage = [{}, {"unavailable": "not ready"}, {"capacity": Resources(1, 4000, 8192, 110)}]
    nodes = [replace(node, **rng.choice(damage)) for node in healthy.nodes[1:]]
    simulator.base = replace(healthy, nodes=tuple(nodes), virtual_clusters={})
    simulator.run(until=500)
    simulator.base = healthy
    simulator.submit(gang("after the repair", 0, team="a"), 501, 1)
    assert not simulator.run().waiting


def fits_by_brute_force(job, nodes):
    tasks = [group for group in job.groups for _ in range(group.count)]
    for choice in product(nodes, repeat=len(tasks)):
        left = {node.name: node.capacity for node in nodes}
        for node, task in zip(choice, tasks, strict=True):
            left[node.name] = left[node.name].minus(task.resources)
            if min(left[node.name]) < 0 or task.gpu_type not in ("", node.gpu_type):
                break
        else:
            return True
    return False


def test_a_job_is_refused_exactly_when_it_cannot_fit_and_starts_otherwise():
    rng, outcomes = random.Random(0), []
    for _ in range(500):
        nodes = [
            Node(f"n{i}", "default", Resources(rng.randint(4, 8), 8000, 8192, 9), rng.choice("ab"))
            for i in range(rng.randint(2, 3))
        ]
        groups = tuple(
            TaskGroup(
                rng.randint(1, 2),
                size(rng.randint(1, 4), rng.randint(1, 5)),
                rng.choice(["", "", "", "a"]),
            )
            for _ in range(3)
        )
        job = gang("mixed", groups=groups)
        fits = fits_by_brute_force(job, nodes)
        assert (never_fits(job, cluster(nodes)) is None) == fits
        assert bool(Simulator(cluster(nodes, [job])).run().running) == fits
        outcomes.append(fits)
    assert 100 < sum(outcomes) < 400
