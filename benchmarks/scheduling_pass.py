"""One scheduling pass at 1,000 machines, 8,000 GPUs and 10,000 waiting jobs.

Run it with `python -m benchmarks.scheduling_pass`. It fails if a pass takes a second of CPU time.
"""

import gc
import random
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from pai_platform.scheduler import (
    Gang,
    Node,
    Pool,
    Resources,
    RunningGang,
    Snapshot,
    TaskGroup,
    VirtualCluster,
    schedule,
)

MACHINES, GPUS_EACH, WAITING = 1000, 8, 10_000
TEAMS, USERS = 20, 200
REPEATS = 3
LIMIT_SECONDS = 1.0
NOW = 1e6

NODES = tuple(
    Node(f"node-{i:04}", "default", Resources(GPUS_EACH, 96_000, 768_000, 110), f"model-{i % 3}")
    for i in range(MACHINES)
)
MIXED = [(1, 0), *[(1, 1)] * 10, *[(1, 2)] * 3, (1, 4), (1, 4), (1, 8), (4, 2), (4, 8), (16, 8)]
"""Tasks, and GPUs for each."""
LARGE = [(1, 4), (1, 8), (2, 4), (4, 8), (16, 8)]


def main() -> int:
    print(f"{'cluster':<26}{'CPU ms':>8}{'worst':>8}{'wall ms':>9}{'started':>9}{'evicted':>9}")
    slowest = 0.0
    for name, build in SCENARIOS.items():
        cpu, wall = [], []
        for seed in range(REPEATS):
            snapshot = build(random.Random(seed))
            gc.collect()
            cpu_before, wall_before = time.process_time(), time.perf_counter()
            decisions = schedule(snapshot, NOW)
            cpu.append(1000 * (time.process_time() - cpu_before))
            wall.append(1000 * (time.perf_counter() - wall_before))
        print(
            f"{name:<26}{statistics.median(cpu):>8.0f}{max(cpu):>8.0f}"
            f"{statistics.median(wall):>9.0f}"
            f"{len(decisions.placements):>9}{len(decisions.preemptions):>9}"
        )
        slowest = max(slowest, *cpu)
    return int(slowest >= 1000 * LIMIT_SECONDS)


def empty(rng: random.Random) -> Snapshot:
    return _snapshot(rng, MIXED)


def empty_with_small_jobs(rng: random.Random) -> Snapshot:
    return _snapshot(rng, [(1, 1)])


def empty_with_worst_fit(rng: random.Random) -> Snapshot:
    return replace(empty(rng), pools={"default": Pool("default", fit="worst")})


def full(rng: random.Random) -> Snapshot:
    """Every user has about a fair share, so many searches for victims come to nothing."""
    return _snapshot(rng, MIXED, _small_jobs(rng, GPUS_EACH, USERS))


def fragmented(rng: random.Random) -> Snapshot:
    """Three GPUs are free on each machine, and every waiting task needs more."""
    return _snapshot(rng, LARGE, _small_jobs(rng, GPUS_EACH - 3, USERS))


def preempting(rng: random.Random) -> Snapshot:
    """Two teams have borrowed everything."""
    return _snapshot(rng, MIXED, _small_jobs(rng, GPUS_EACH, 2))


def preempting_by_priority(rng: random.Random) -> Snapshot:
    return replace(full(rng), pools={"default": Pool("default", policy="priority")})


def a_later_pass(rng: random.Random) -> Snapshot:
    """The usual case: the last pass's reservation stands, and some machines are down."""
    snapshot = fragmented(rng)
    nodes = (*(replace(node, unavailable="not ready") for node in NODES[:10]), *NODES[10:])
    snapshot = replace(snapshot, nodes=nodes, pools={"default": Pool("default", preemption=False)})
    return replace(snapshot, holds=schedule(snapshot, NOW).holds)


SCENARIOS: dict[str, Callable[[random.Random], Snapshot]] = {
    "empty": empty,
    "empty, 1-GPU jobs": empty_with_small_jobs,
    "empty, worst fit": empty_with_worst_fit,
    "full": full,
    "fragmented": fragmented,
    "preempting for guarantees": preempting,
    "preempting by priority": preempting_by_priority,
    "a later pass": a_later_pass,
}


def _snapshot(
    rng: random.Random,
    shapes: Sequence[tuple[int, int]],
    running: Iterator[RunningGang] | None = None,
) -> Snapshot:
    teams = (VirtualCluster(f"team-{i}", guarantee=1 / TEAMS) for i in range(TEAMS))
    return Snapshot(
        pools={"default": Pool("default")},
        nodes=NODES,
        virtual_clusters={team.name: team for team in teams},
        waiting=tuple(
            _gang(rng, f"waiting-{i}", rng.choice(shapes), USERS) for i in range(WAITING)
        ),
        running=tuple(running or ()),
    )


def _small_jobs(rng: random.Random, on_each: int, users: int) -> Iterator[RunningGang]:
    for node in NODES:
        for slot in range(on_each):
            gang = _gang(rng, f"{node.name}-{slot}", (1, 1), users)
            task = node.name, gang.groups[0].resources
            yield RunningGang(gang, (task,), NOW - rng.uniform(0, 86_400))


def _gang(rng: random.Random, name: str, shape: tuple[int, int], users: int) -> Gang:
    """Hardly two are of the same size. Some want a GPU model, and some a parameter server."""
    tasks, gpus = shape
    scale = max(gpus, 1)
    size = Resources(gpus, scale * 1000 * rng.randint(2, 12), scale * rng.randint(8000, 96_000), 1)
    groups = [TaskGroup(tasks, size, f"model-{rng.randrange(3)}" if rng.random() < 0.2 else "")]
    if tasks > 1 and rng.random() < 0.3:
        groups.append(TaskGroup(1, Resources(0, 4000, 16_000, 1)))
    user = rng.randrange(users)
    return Gang(
        name,
        f"user-{user}",
        f"team-{user % TEAMS}",
        "default",
        tuple(groups),
        submitted_at=NOW - rng.uniform(0, 86_400),
        priority=rng.randrange(3),
    )


if __name__ == "__main__":
    sys.exit(main())
