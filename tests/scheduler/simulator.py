"""A discrete-event cluster that treats the scheduler as the controller does, and checks every pass.

A preempted job loses its work, and holds its room through the pool's warning period.
"""

import heapq
import math
from collections import Counter, defaultdict
from dataclasses import replace

from pai_platform.scheduler import Resources, RunningGang, schedule


class Simulator:
    def __init__(self, snapshot, *, remembers=True):
        """What the snapshot has waiting or running goes on for ever, unless `end` says when."""
        self.base = snapshot
        self.now = 0.0
        self.waiting = {gang.id: gang for gang in snapshot.waiting}
        self.running = {running.gang.id: running for running in snapshot.running}
        self.starts = defaultdict(list)
        self.finished = {}
        self.evictions = []
        self.useful_gpu_seconds = 0.0
        self.decisions = None
        self._remembers = remembers
        self._holds = ()
        self._promised = set()
        self._past = Counter()
        self._durations = {}
        self._events = [(0.0, "wake", "")]
        self._arriving = {}

    def submit(self, gang, at=0.0, duration=math.inf):
        self._arriving[gang.id] = replace(gang, submitted_at=at)
        self._durations[gang.id] = duration
        heapq.heappush(self._events, (at, "arrive", gang.id))

    def end(self, name, at):
        self._durations[name] = at - self.running[name].placed_at
        heapq.heappush(self._events, (at, "finish", name))

    def run(self, until=math.inf, max_passes=20_000):
        for _ in range(max_passes):
            if not self._events or self._events[0][0] > until:
                return self
            self.now = self._events[0][0]
            while self._events and self._events[0][0] == self.now:
                self._happen(*heapq.heappop(self._events)[1:])
            self._pass()
        raise AssertionError(f"Still busy after {max_passes} passes: {self.evictions[-6:]}")

    def gpus_of(self, user):
        return sum(r.total.gpus for r in self.running.values() if r.gang.user == user)

    def snapshot(self):
        return replace(
            self.base,
            waiting=tuple(self.waiting.values()),
            running=tuple(self.running.values()),
            past_gpu_hours=dict(self._past),
            promised=frozenset(self._promised & self.waiting.keys()),
            holds=self._holds if self._remembers else (),
        )

    def _happen(self, kind, name):
        if kind == "arrive":
            self.waiting[name] = self._arriving.pop(name)
        elif kind == "leave":
            self.waiting[name] = replace(self._remove(name).gang, was_preempted=True)
        elif kind == "finish" and self._is_done(name):
            running = self._remove(name)
            self.finished[name] = self.now
            self.useful_gpu_seconds += running.total.gpus * self._durations[name]

    def _is_done(self, name):
        running = self.running.get(name)
        ends = running and not running.leaving and running.placed_at + self._durations[name]
        return ends == self.now

    def _remove(self, name):
        running = self.running.pop(name)
        for owner in self._past:
            self._past[owner] *= 0.99
        self._past[running.gang.owner] += running.total.gpus * (self.now - running.placed_at) / 3600
        return running

    def _pass(self):
        snapshot = self.snapshot()
        self.decisions = decisions = schedule(snapshot, self.now)
        check(snapshot, self.now, decisions)
        self._holds = decisions.holds
        for placement in decisions.placements:
            gang = self.waiting.pop(placement.gang_id)
            self._promised.discard(gang.id)
            self.running[gang.id] = RunningGang(gang, gang.tasks_on(placement.nodes), self.now)
            self.starts[gang.id].append(self.now)
            self._later(self._durations.get(gang.id, math.inf), "finish", gang.id)
            self._later(snapshot.pools[gang.pool].minimum_run_seconds, "wake")
        for preemption in decisions.preemptions:
            victim = self.running[preemption.gang_id]
            self.running[victim.gang.id] = replace(victim, leaving=True)
            self._promised.add(preemption.for_gang_id)
            self.evictions.append((victim.gang.id, preemption.for_gang_id))
            warning = snapshot.pools[victim.gang.pool].warning_seconds
            self._later(warning + 1, "leave", victim.gang.id)

    def _later(self, delay, kind, name=""):
        if delay < math.inf:
            heapq.heappush(self._events, (self.now + delay, kind, name))


def check(snapshot, now, decisions):
    """What must hold after any pass, worked out with none of the scheduler's own bookkeeping."""
    waiting = {gang.id: gang for gang in snapshot.waiting}
    answered = [item.gang_id for item in (*decisions.placements, *decisions.waits)]
    assert sorted(answered) == sorted(waiting), "each waiting gang has one answer"
    places = defaultdict(list)
    for wait in decisions.waits:
        assert wait.reason.endswith(".")
        places[waiting[wait.gang_id].pool].append(wait.place)
    for numbers in places.values():
        assert sorted(numbers) == list(range(1, len(numbers) + 1))

    started = [_whole(snapshot, waiting[p.gang_id], p.nodes) for p in decisions.placements]
    _check_room(snapshot, snapshot.running, started)
    _check_caps(snapshot, started)

    firm = {hold.gang_id: hold for hold in decisions.holds if hold.firm}
    running = {running.gang.id: running for running in snapshot.running}
    for preemption in decisions.preemptions:
        victim = running.pop(preemption.gang_id)
        pool = snapshot.pools[victim.gang.pool]
        assert pool.preemption and victim.gang.preemptible and not victim.leaving
        assert now - victim.placed_at >= pool.minimum_run_seconds - 1e-6
        assert preemption.for_gang_id in firm, "the freed room is held"
    held = [_whole(snapshot, waiting[name], hold.nodes) for name, hold in firm.items()]
    staying = [other for other in running.values() if not other.leaving]
    _check_room(snapshot, staying, started + held)


def _whole(snapshot, gang, names):
    nodes = {node.name: node for node in snapshot.nodes}
    groups = [group for group in gang.groups for _ in range(group.count)]
    assert len(names) == len(groups), "gangs are whole"
    for name, group in zip(names, groups, strict=True):
        node = nodes[name]
        assert node.pool == gang.pool and not node.unavailable
        assert group.gpu_type.lower() in ("", node.gpu_type.lower(), node.machine_type.lower())
    return RunningGang(gang, gang.tasks_on(names), 0)


def _total(sizes):
    return Resources(*map(sum, zip(*sizes, strict=True)))


def _check_room(snapshot, old, new):
    sizes = defaultdict(list)
    for running in (*old, *new):
        for name, size in running.tasks:
            sizes[name].append(size)
    capacities = {node.name: node.capacity for node in snapshot.nodes}
    for name, size in {task for running in new for task in running.tasks}:
        for asked, used, there in zip(size, _total(sizes[name]), capacities[name], strict=True):
            assert not asked or used <= there, f"{name} is overcommitted"


def _check_caps(snapshot, started):
    for new in started:
        gang = new.gang
        in_pool = [r for r in (*snapshot.running, *started) if r.gang.pool == gang.pool]
        cap = snapshot.pools[gang.pool].max_gpus_per_user
        if cap is not None and gang.total.gpus:
            assert sum(r.total.gpus for r in in_pool if r.gang.user == gang.user) <= cap
        team = snapshot.virtual_clusters.get(gang.virtual_cluster)
        if team and team.maximum < 1:
            used = _total(r.total for r in in_pool if r.gang.virtual_cluster == team.name)
            there = _total(node.capacity for node in snapshot.nodes if node.pool == gang.pool)
            for asked, amount, whole in zip(gang.total, used, there, strict=True):
                assert not asked or amount <= whole * team.maximum + 1e-6
