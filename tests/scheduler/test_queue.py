"""Backfill, and what waiting jobs are told."""

from dataclasses import replace

import pytest

from pai_platform.scheduler import Hold, schedule
from tests.scheduler.builders import (
    NOW,
    cluster,
    gang,
    gangs,
    machines,
    on,
    placed,
    queue,
    victims,
    why,
)


@pytest.mark.parametrize(("limit", "starts"), [(600, True), (601, False), (None, False)])
def test_without_preemption_only_a_job_that_ends_in_time_may_backfill(limit, starts):
    running = [on("n0", gang("ends soon", 4, time_limit_seconds=600), NOW)]
    jobs = [gang("large", 8), gang("small", time_limit_seconds=limit)]
    decisions = schedule(cluster(machines(1), jobs, running, preemption=False), NOW)
    assert ("small" in placed(decisions)) == starts
    assert starts or why(decisions, "small").startswith("The free room is kept for job large")


def test_a_backfilled_job_makes_way_only_once_that_lets_the_large_job_start():
    large, small, blocker = gang("large", 8), gang("small"), on("n0", gang("blocker", 4))
    snapshot = cluster(machines(1), [large, small], [blocker])
    first = schedule(snapshot, NOW)
    assert set(placed(first)) == {"small"}

    later = replace(snapshot, waiting=(large,), holds=first.holds)
    assert not schedule(replace(later, running=(blocker, on("n0", small))), NOW).preemptions
    last = schedule(replace(later, running=(on("n0", small),)), NOW)
    assert victims(last) == ["small"]
    assert "room that was kept for that job" in last.preemptions[0].reason


def test_room_is_kept_where_it_comes_free_first_and_the_rest_stays_in_use():
    running = [on("n0", gang("endless", 4)), on("n1", gang("brief", 6, time_limit_seconds=60), NOW)]
    jobs = [gang("large", 8), gang("small", 2)]
    decisions = schedule(cluster(machines(2), jobs, running, preemption=False), NOW)
    assert why(decisions, "large").endswith("Room is kept for it on n1 as the jobs there end.")
    assert placed(decisions) == {"small": ("n0",)}


def test_places_are_the_order_in_which_users_would_take_turns():
    jobs = gangs("x", 3, user="x") + gangs("y", 2, user="y")
    full = cluster(machines(1), jobs, [on("n0", gang("full", 8))], preemption=False)
    decisions = schedule(full, NOW)
    assert queue(decisions) == ["x0", "y0", "x1", "y1", "x2"]
    assert why(decisions, "x2") == (
        "It needs 1 task of 1 GPU, 1 CPU and 1024 MB, and pool default has too few free GPUs "
        "until other jobs end."
    )


def test_a_job_is_told_when_the_free_gpus_are_scattered():
    running = [on(f"n{i}", gang(f"r{i}", 5)) for i in range(2)]
    decisions = schedule(cluster(machines(2), gangs("j", 2, 4), running), NOW)
    assert "has that much free in all, but not on machines" in why(decisions, "j1")


def test_a_job_that_needs_a_machine_that_is_down_names_it_and_keeps_no_room():
    nodes = machines(1) + machines(1, unavailable="not ready", prefix="down")
    decisions = schedule(cluster(nodes, [gang("both", 8, tasks=2), gang("one", 8)]), NOW)
    assert "down0 (not ready)" in why(decisions, "both")
    assert placed(decisions) == {"one": ("n0",)}
    assert not decisions.holds


def test_kept_room_is_not_handed_to_a_job_that_would_be_evicted_at_once():
    running = [on("n0", gang("held", 4, team="a"))]
    jobs = [gang("borrower", 4, team="a"), gang("owner", 4, team="b")]
    kept = (Hold("borrower", ("n0",), firm=False),)
    snapshot = cluster(machines(1), jobs, running, teams={"a": 0.5, "b": 0.5}, holds=kept)
    assert set(placed(schedule(snapshot, NOW))) == {"owner"}
