"""The controller's side of the scheduler: it draws the snapshot and carries out the decisions."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Set
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from pai_platform.jobs import policy
from pai_platform.jobs.controller.active_job import ActiveJob, Place
from pai_platform.jobs.controller.machines import Holdings
from pai_platform.jobs.ports import choose_ports
from pai_platform.jobs.states import Outcome, State
from pai_platform.scheduler import Gang, Hold, Placement, Resources, RunningGang, Wait, schedule
from pai_platform.settings import Settings
from pai_platform.store.job_tables import NodeRow, RunRow


@dataclass(frozen=True, slots=True)
class _Waiting:
    job: ActiveJob
    gang: Gang
    ranks: tuple[int, ...]
    not_before: datetime


@dataclass(frozen=True, slots=True)
class _Running:
    job: ActiveJob
    gang: RunningGang
    runs: list[RunRow]


class Admission:
    """A job is one gang. If its file says that it is none, each of its tasks is a gang."""

    def __init__(self, settings: Settings) -> None:
        self.past_gpu_hours: Mapping[tuple[str, str], float] = {}
        self._settings = settings
        self._waiting: dict[str, _Waiting] = {}
        self._running: dict[str, _Running] = {}
        self._gangs_of: dict[str, list[str]] = {}
        self._promised: set[str] = set()
        self._holds: tuple[Hold, ...] = ()
        self._waits: tuple[Wait, ...] = ()
        self._has_news = False

    def update(self, job: ActiveJob) -> None:
        """Takes in what the job now holds and needs."""
        before = self._standing(job.key)
        known = {g.id: g for g in (e.gang if isinstance(e, RunningGang) else e for e in before)}
        for gang_id in self._gangs_of.pop(job.key, ()):
            self._waiting.pop(gang_id, None)
            self._running.pop(gang_id, None)
        unplaced: dict[str, dict[int, datetime]] = defaultdict(dict)
        for rank, not_before in job.unplaced().items():
            unplaced[_gang_id(job, rank)][rank] = not_before
        live: dict[str, list[RunRow]] = defaultdict(list)
        for run in job.live_runs:
            live[_gang_id(job, run.rank)].append(run)

        preempted = {run.rank for run in job.attempt.runs if run.outcome == Outcome.PREEMPTED}
        for gang_id, ranks in unplaced.items():
            gang = self._gang(job, min(ranks), preempted, known)
            self._waiting[gang_id] = _Waiting(job, gang, tuple(ranks), max(ranks.values()))
        for gang_id, runs in live.items():
            running = RunningGang(
                self._gang(job, runs[0].rank, preempted, known),
                tuple((run.agent, policy.task_size(job.tasks[run.rank].role)) for run in runs),
                placed_at=runs[0].placed_at.timestamp(),
                leaving=bool(job.attempt.outcome) or all(run.outcome for run in runs),
                preempted_for=next((r.preempted_for for r in runs if r.preempted_for), None),
            )
            self._running[gang_id] = _Running(job, running, runs)
            self._promised.update(filter(None, [running.preempted_for]))
        if unplaced or live:
            self._gangs_of[job.key] = [*unplaced, *live]
        self._has_news |= self._standing(job.key) != before

    def admit(self, nodes: Collection[NodeRow], now: datetime, *, only_on_news: bool) -> set[str]:
        """One scheduling pass. Returns the keys of the jobs that it placed or preempted."""
        if only_on_news and not self._has_news:
            return set()
        self._has_news = False
        self._promised &= self._waiting.keys()
        ready = tuple(entry.gang for entry in self._waiting.values() if entry.not_before <= now)
        if not ready:
            return set()
        snapshot = replace(
            policy.idle_snapshot(self._settings, nodes),
            waiting=ready,
            running=tuple(entry.gang for entry in self._running.values()),
            past_gpu_hours=self.past_gpu_hours,
            promised=frozenset(self._promised),
            holds=self._holds,
        )
        decisions = schedule(snapshot, now.timestamp())
        self._holds, self._waits = decisions.holds, decisions.waits
        machines = {node.name: node.machine for node in nodes}
        changed = self._place(decisions.placements, machines, now)
        for preemption in decisions.preemptions:
            victim = self._running[preemption.gang_id]
            self._preempt(victim, preemption.for_gang_id, preemption.reason, now)
            changed.add(victim.job.key)
        return changed

    def vacate(self, agents: Set[str], now: datetime) -> set[str]:
        """Preempts the gangs that have a task on one of these. Returns their jobs' keys."""
        changed = set()
        for entry in self._running.values() if agents else ():
            if not entry.gang.leaving and (on := agents & {run.agent for run in entry.runs}):
                self._preempt(entry, None, f"An admin is taking agent {min(on)} down.", now)
                changed.add(entry.job.key)
        return changed

    def holdings(self) -> Holdings:
        held: dict[str, dict[str, Resources]] = defaultdict(lambda: defaultdict(Resources))
        for entry in self._running.values():
            for run, (agent, size) in zip(entry.runs, entry.gang.tasks, strict=True):
                held[run.node][agent] = held[run.node][agent].plus(size)
        return held

    def adopt(self, settings: Settings) -> None:
        """Admins add and change virtual clusters while the controller runs."""
        self._settings = settings

    def explain(self, *, all_places: bool) -> None:
        """Tells the queued jobs why they wait. Every start moves them all, so places may lag."""
        reasons: dict[ActiveJob, str] = {}
        for wait in sorted(self._waits, key=lambda wait: wait.place):
            if entry := self._waiting.get(wait.gang_id):
                reasons.setdefault(entry.job, wait.reason)
        self._waits = ()
        # The scheduler counts gangs, of which one job may have thousands.
        places: Counter[str] = Counter()
        for job, reason in reasons.items():
            row = job.row
            places[row.pool] += 1
            is_news = row.reason != reason or (all_places and row.queue_place != places[row.pool])
            if is_news and row.state == State.QUEUED:
                row.reason, row.queue_place = reason, places[row.pool]

    def _standing(self, key: str) -> list[Gang | RunningGang]:
        gang_ids = self._gangs_of.get(key, ())
        return [(self._waiting.get(gang) or self._running[gang]).gang for gang in gang_ids]

    def _preempt(self, victim: _Running, for_gang: str | None, why: str, now: datetime) -> None:
        pool = policy.pools(self._settings).get(victim.job.row.pool)
        has_begun = any(run.started_at for run in victim.runs)
        warning = timedelta(seconds=pool.preemption_warning_seconds if pool and has_begun else 0)
        victim.job.preempt(victim.runs, for_gang, why, now + warning)

    def _place(
        self, placements: Iterable[Placement], machines: Mapping[str, str], now: datetime
    ) -> set[str]:
        places: dict[ActiveJob, dict[int, Place]] = defaultdict(dict)
        host_ports = self._host_ports()
        for placement in placements:
            entry = self._waiting[placement.gang_id]
            job = entry.job
            for rank, agent in zip(entry.ranks, placement.nodes, strict=True):
                taken = host_ports[machines[agent]] if job.spec.host_network else set()
                ports = choose_ports(job.tasks[rank].role, rank, taken)
                taken.update(*ports.values())
                places[job][rank] = Place(agent, machines[agent], ports)
        for job, of_job in places.items():
            job.place(of_job, now)
        return {job.key for job in places}

    def _host_ports(self) -> dict[str, set[int]]:
        ports: dict[str, set[int]] = defaultdict(set)
        for entry in self._running.values():
            for run in entry.runs if entry.job.spec.host_network else ():
                ports[run.node].update(*run.ports.values())
        return ports

    def _gang(
        self, job: ActiveJob, rank: int, preempted_ranks: Set[int], known: Mapping[str, Gang]
    ) -> Gang:
        # Every sweep asks for every gang, and all else about one is fixed at its submission.
        was_preempted = bool(job.row.preemptions) or (not job.spec.gang and rank in preempted_ranks)
        if (gang := known.get(_gang_id(job, rank))) and gang.was_preempted == was_preempted:
            return gang
        if job.spec.gang:
            roles = [(role, role.tasks) for role in job.spec.roles]
            return policy.gang(job.key, job.row, job.spec, self._settings, roles)
        roles = [(job.tasks[rank].role, 1)]
        gang = policy.gang(_gang_id(job, rank), job.row, job.spec, self._settings, roles)
        return replace(gang, was_preempted=True) if rank in preempted_ranks else gang


def _gang_id(job: ActiveJob, rank: int) -> str:
    return job.key if job.spec.gang else f"{job.key}/{rank:05}"
