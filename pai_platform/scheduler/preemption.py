"""Choosing victims: machine by machine, and only if the newcomer then fits."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

from pai_platform.scheduler.caps import Caps
from pai_platform.scheduler.claims import Claim, Ground
from pai_platform.scheduler.room import Arrangement, hardest_first
from pai_platform.scheduler.shares import Shares, Usage
from pai_platform.scheduler.snapshot import (
    NOTHING,
    Node,
    Owner,
    Pool,
    Resources,
    RunningGang,
    TaskGroup,
)

EFFORT_PER_PASS = 200_000
"""Keeps a pass short on a very large pool. Listing a candidate costs 1."""
EFFORT_TO_JUDGE = 10


@dataclass(frozen=True, slots=True)
class Request:
    claim: Claim
    free_on: Callable[[str], Resources]
    placed_by: float
    """Gangs placed later are within their minimum run time."""
    backfilled: Container[str] = ()
    """Gangs that must make way whatever the shares."""
    avoid: Container[str] = ()
    """Nodes to take only if no other is as good."""


@dataclass(frozen=True, slots=True)
class Plan:
    nodes: Arrangement
    victims: Sequence[tuple[RunningGang, Ground]]


class Preemptor:
    def __init__(
        self,
        pool: Pool,
        nodes: Mapping[str, Node],
        staying: Iterable[RunningGang],
        shares: Shares,
        used: Usage,
        caps: Caps,
    ) -> None:
        self.nodes, self.used, self.caps = nodes, used, caps
        self.effort_left = EFFORT_PER_PASS
        self._by_priority = pool.policy == "priority"
        self._shares = shares
        self._cheapest_first: defaultdict[Owner, list[RunningGang]] = defaultdict(list)
        for running in sorted(staying, key=_cost):
            if running.gang.preemptible:
                self._cheapest_first[running.gang.owner].append(running)

    def plan(self, request: Request) -> Plan | None:
        candidates = self._candidates(request)
        return _Trial(self, request, candidates).run() if candidates else None

    def forget(self, victim: RunningGang) -> None:
        gangs = self._cheapest_first[victim.gang.owner]
        gangs[:] = (other for other in gangs if other is not victim)

    def _candidates(self, request: Request) -> list[RunningGang]:
        """Whoever might be a victim, the most deserving first."""
        self.effort_left -= EFFORT_TO_JUDGE * len(self._cheapest_first)
        exposed = [
            owner
            for owner, gangs in self._cheapest_first.items()
            if gangs
            and request.claim.against(
                gangs[0].gang, NOTHING, self.used.teams[owner[0]], self.used.owners[owner]
            )
        ]
        exposed.sort(key=self._wealth, reverse=True)
        found = [running for owner in exposed for running in self._cheapest_first[owner]]
        if self._by_priority:
            found.sort(key=lambda running: running.gang.priority)
        if request.backfilled:
            everyone = chain.from_iterable(self._cheapest_first.values())
            found[:0] = (running for running in everyone if running.gang.id in request.backfilled)
        self.effort_left -= len(found)
        newcomer = request.claim.gang
        return [
            running
            for running in found
            if running.placed_at <= request.placed_by
            and not (newcomer.was_preempted and running.gang.was_preempted)
        ]

    def _wealth(self, owner: Owner) -> tuple[float, float, Owner]:
        team, _ = owner
        standing = self._shares.standing(team, self.used.teams[team])
        return standing, self._shares.fraction(self.used.owners[owner]), owner


def _cost(running: RunningGang) -> tuple[int, Resources, float, str]:
    return running.gang.priority, running.total, -running.placed_at, running.gang.id


class _Trial:
    """Evicts and places on paper."""

    def __init__(self, pool: Preemptor, request: Request, candidates: list[RunningGang]) -> None:
        self._pool, self._request, self._candidates = pool, request, candidates
        self._gang = request.claim.gang
        self._free = {name: request.free_on(name) for name in pool.nodes}
        self._placed: dict[str, Resources] = {}
        self._victims: dict[str, RunningGang] = {}
        self._lost = Usage()
        self._ranks_on: defaultdict[str, list[int]] = defaultdict(list)
        for rank, running in enumerate(candidates):
            for name, _ in running.tasks:
                self._ranks_on[name].append(rank)

    def run(self) -> Plan | None:
        if not self._get_under_the_cap():
            return None
        chosen: list[Sequence[str]] = [()] * len(self._gang.groups)
        for index, group in hardest_first(self._gang):
            chosen[index] = self._place(group)
            if len(chosen[index]) < group.count:
                return None
        self._trim()
        victims = self._recheck()
        return None if victims is None else Plan(tuple(chain.from_iterable(chosen)), victims)

    def _get_under_the_cap(self) -> bool:
        """A team at its maximum still shares fairly within."""
        for running in self._candidates:
            if self._under_the_cap():
                return True
            if running.gang.virtual_cluster == self._gang.virtual_cluster and self._ground(running):
                self._evict(running)
        return self._under_the_cap()

    def _place(self, group: TaskGroup) -> list[str]:
        size = group.resources

        def entry(name: str) -> tuple[float, bool, Sequence[int], str]:
            return self._lack(name, size), name in self._request.avoid, self._ranks_on[name], name

        suitable = {name for name, node in self._pool.nodes.items() if node.is_a(group.gpu_type)}
        self._pool.effort_left -= EFFORT_TO_JUDGE * len(suitable)
        nearest_to_free = sorted(map(entry, suitable))
        names: list[str] = []
        while nearest_to_free and len(names) < group.count:
            *_, name = heapq.heappop(nearest_to_free)
            victims = self._make_room(name, size)
            if victims is None:
                continue
            names.append(name)
            self._placed[name] = self._placed.get(name, NOTHING).plus(size)
            touched = {name, *(node for victim in victims for node, _ in victim.tasks)}
            for node in touched & suitable:
                heapq.heappush(nearest_to_free, entry(node))
        return names

    def _make_room(self, name: str, size: Resources) -> list[RunningGang] | None:
        """Evicts until one more task fits on the node, or else evicts nobody."""
        victims: list[RunningGang] = []
        for rank in self._ranks_on[name]:
            if not self._lack(name, size):
                break
            running = self._candidates[rank]
            if self._helps(running, name, size) and self._ground(running):
                self._evict(running)
                victims.append(running)
        if not self._lack(name, size):
            return victims
        for victim in victims:
            self._spare(victim)
        return None

    def _trim(self) -> None:
        """A later, larger victim can make an earlier one needless."""
        for victim in reversed(list(self._victims.values())):
            self._spare(victim)
            shared = (name for name, _ in victim.tasks if name in self._placed)
            fits = all(self._free[name].without_debt().holds(self._placed[name]) for name in shared)
            if not (fits and self._under_the_cap()):
                self._evict(victim)

    def _recheck(self) -> list[tuple[RunningGang, Ground]] | None:
        """Judges the final list afresh, since shares with a spared victim are not the same."""
        victims = list(reversed(self._victims.values()))
        for victim in victims:
            self._spare(victim)
        judged = []
        for victim in victims:
            if not (ground := self._ground(victim)):
                return None
            self._evict(victim)
            judged.append((victim, ground))
        return judged

    def _ground(self, running: RunningGang) -> Ground | None:
        self._pool.effort_left -= EFFORT_TO_JUDGE
        gang, size, used, lost = running.gang, running.total, self._pool.used, self._lost
        if gang.id in self._victims:
            return None
        if gang.id in self._request.backfilled:
            return Ground.BACKFILL
        team = used.teams[gang.virtual_cluster].minus(lost.teams[gang.virtual_cluster])
        user = used.owners[gang.owner].minus(lost.owners[gang.owner])
        return self._request.claim.against(gang, size, team.minus(size), user.minus(size))

    def _helps(self, running: RunningGang, name: str, size: Resources) -> bool:
        amounts = zip(running.total, size, self._left_on(name), strict=True)
        return any(frees and need > max(have, 0) for frees, need, have in amounts)

    def _lack(self, name: str, size: Resources) -> float:
        """The largest part of any of the task's needs that the node cannot meet."""
        lack = 0.0
        for need, have in zip(size, self._left_on(name), strict=True):
            if need and have < need:
                lack = max(lack, 1 - have / need)
        return lack

    def _left_on(self, name: str) -> Resources:
        free = self._free[name]
        return free.minus(self._placed[name]) if name in self._placed else free

    def _under_the_cap(self) -> bool:
        lost = self._lost.teams[self._gang.virtual_cluster]
        return self._pool.caps.team_allows(self._gang, besides=lost.times(-1))

    def _evict(self, running: RunningGang) -> None:
        self._pool.effort_left -= EFFORT_TO_JUDGE * len(running.tasks)
        self._victims[running.gang.id] = running
        self._lost.add(running.gang, running.total)
        for name, size in running.tasks:
            if name in self._free:
                self._free[name] = self._free[name].plus(size)

    def _spare(self, running: RunningGang) -> None:
        del self._victims[running.gang.id]
        self._lost.remove(running.gang, running.total)
        for name, size in running.tasks:
            if name in self._free:
                self._free[name] = self._free[name].minus(size)
