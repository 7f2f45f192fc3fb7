"""How much of a pool each team and user has, against what is due to them."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cache

from pai_platform.scheduler.snapshot import NOTHING, Gang, Owner, Resources, VirtualCluster

DIGITS = 9
"""Shares are rounded, so that three tenths of a pool equal a guarantee of 0.1 + 0.2."""


class Usage:
    def __init__(self) -> None:
        self.teams: defaultdict[str, Resources] = defaultdict(lambda: NOTHING)
        self.owners: defaultdict[Owner, Resources] = defaultdict(lambda: NOTHING)
        self.user_gpus: defaultdict[str, int] = defaultdict(int)
        """Over all of a user's teams."""

    def add(self, gang: Gang, amount: Resources) -> None:
        owner = team, user = gang.owner
        self.teams[team] = self.teams[team].plus(amount)
        self.owners[owner] = self.owners[owner].plus(amount)
        self.user_gpus[user] += amount.gpus

    def remove(self, gang: Gang, amount: Resources) -> None:
        self.add(gang, amount.times(-1))


class Shares:
    """The measure of fairness in one pool."""

    def __init__(
        self, capacity: Resources, teams: Mapping[str, VirtualCluster], present: Iterable[str]
    ) -> None:
        self._capacity = [amount or math.inf for amount in capacity]
        here = [teams.get(name) or VirtualCluster(name) for name in sorted(set(present))]
        # Teams from several pools can meet in one that is open to all.
        promised = max(sum(team.guarantee for team in here), 1)
        self.teams = {
            team.name: replace(team, guarantee=team.guarantee / promised) for team in here
        }
        self.standing = cache(self._standing)

    def fraction(self, used: Resources) -> float:
        """The dominant share: the largest part of any one resource. It needs no GPUs to work."""
        gpus, cpu, memory, pods = self._capacity
        return max(used[0] / gpus, used[1] / cpu, used[2] / memory, used[3] / pods)

    def _standing(self, team_name: str, used: Resources) -> float:
        """From -1 with nothing to 0 at the guarantee, and beyond that what is borrowed by weight.

        Fair sharing makes the teams' standings as equal as it can.
        """
        team = self.teams[team_name]
        borrowed = self.fraction(used) - team.guarantee
        return round(borrowed / (team.weight if borrowed >= 0 else team.guarantee), DIGITS)
