"""Whose turn it is: a team, then a user in that team, then that user's next gang."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain

from pai_platform.scheduler.shares import DIGITS, Shares, Usage
from pai_platform.scheduler.snapshot import Gang, Owner, Pool

Rank = tuple[float, ...]
"""The lowest goes first."""


def seniority(gang: Gang) -> tuple[int, float, str]:
    return -gang.priority, gang.submitted_at, gang.id


def leads_of(waiting: Iterable[Gang], running: Iterable[Gang], shares: Shares) -> dict[str, float]:
    """The weighted share that each trial's experiment has before it. `waiting` is in order."""
    held: defaultdict[str, float] = defaultdict(float)
    leads = {}
    for gang in chain(running, waiting):
        if gang.experiment:
            leads[gang.id] = round(held[gang.experiment], DIGITS)
            held[gang.experiment] += shares.fraction(gang.total) / gang.weight
    return leads


class Turns:
    def __init__(
        self,
        pool: Pool,
        shares: Shares,
        used: Usage,
        past_gpu_hours: Mapping[Owner, float],
        leads: Mapping[str, float],
    ) -> None:
        self._by_priority = pool.policy == "priority"
        self._leads = {} if self._by_priority else leads
        self._shares = shares
        self._used = used
        self._owner_past = past_gpu_hours
        self._team_past: defaultdict[str, float] = defaultdict(float)
        for (team, _), hours in sorted(past_gpu_hours.items()):
            self._team_past[team] += hours

    def order(self, gangs: Iterable[Gang]) -> Iterator[Gang]:
        """Lazy: what the caller adds to the usage for one gang decides which comes next."""
        stacks: defaultdict[Owner, list[Gang]] = defaultdict(list)
        for gang in sorted(gangs, key=self._place if self._leads else seniority, reverse=True):
            stacks[gang.owner].append(gang)

        users: defaultdict[str, list[tuple[Rank, str]]] = defaultdict(list)
        for (team, user), stack in stacks.items():
            heapq.heappush(users[team], (self._user_rank(stack[-1]), user))

        def entry(team: str) -> tuple[Rank, str]:
            _, user = users[team][0]
            return self._team_rank(stacks[team, user][-1]), team

        teams = sorted(map(entry, users))
        while teams:
            _, team = heapq.heappop(teams)
            _, user = heapq.heappop(users[team])
            stack = stacks[team, user]
            yield stack.pop()
            if stack:
                heapq.heappush(users[team], (self._user_rank(stack[-1]), user))
            if users[team]:
                heapq.heappush(teams, entry(team))

    def _place(self, gang: Gang) -> tuple[int, float, float, str]:
        """Among one user's gangs. A plain job counts as an experiment that has nothing yet."""
        return -gang.priority, self._leads.get(gang.id, 0), gang.submitted_at, gang.id

    def _team_rank(self, gang: Gang) -> Rank:
        team = gang.virtual_cluster
        standing = self._shares.standing(team, self._used.teams[team])
        if self._by_priority:
            return standing >= 0, -gang.priority, gang.submitted_at
        return standing, self._team_past[team] / self._shares.teams[team].weight, gang.submitted_at

    def _user_rank(self, gang: Gang) -> Rank:
        if self._by_priority:
            return -gang.priority, gang.submitted_at
        share = self._shares.fraction(self._used.owners[gang.owner])
        return share, self._owner_past.get(gang.owner, 0), gang.submitted_at
