"""The most that a user and a team may hold, however idle the pool is."""

import math

from pai_platform.scheduler import reasons
from pai_platform.scheduler.shares import DIGITS, Shares, Usage
from pai_platform.scheduler.snapshot import NOTHING, Gang, Pool, Resources, VirtualCluster


def team_limit(team: VirtualCluster, capacity: Resources) -> Resources | None:
    if team.maximum >= 1:
        return None
    return Resources(*(math.floor(round(amount * team.maximum, DIGITS)) for amount in capacity))


class Caps:
    def __init__(
        self, pool: Pool, capacity: Resources, shares: Shares, used: Usage, leaving: Usage
    ) -> None:
        self._pool = pool
        self._limits = {name: team_limit(team, capacity) for name, team in shares.teams.items()}
        self._used = used
        self._leaving = leaving
        self._next_of_user: dict[str, Gang] = {}
        self._next_of_team: dict[str, Gang] = {}

    def user_allows(self, gang: Gang, besides: int = 0) -> bool:
        limit = self._pool.max_gpus_per_user
        if limit is None or not gang.total.gpus:
            return True
        return self._used.user_gpus[gang.user] + besides + gang.total.gpus <= limit

    def team_allows(self, gang: Gang, besides: Resources = NOTHING) -> bool:
        limit = self._limits[gang.virtual_cluster]
        if limit is None:
            return True
        left = limit.minus(self._used.teams[gang.virtual_cluster]).minus(besides)
        return left.without_debt().holds(gang.total)

    def allow_now(self, gang: Gang) -> bool:
        """Gangs that are leaving count until they have gone."""
        return self.user_allows(gang, self._leaving.user_gpus[gang.user]) and self.team_allows(
            gang, self._leaving.teams[gang.virtual_cluster]
        )

    def refusal(self, gang: Gang) -> str | None:
        """Why a cap stops the gang. It is then next in line under that cap."""
        if not self.user_allows(gang):
            self._next_of_user.setdefault(gang.user, gang)
            return reasons.user_at_cap(gang, self._pool)
        limit = self._limits[gang.virtual_cluster]
        if limit and not self.team_allows(gang):
            self._next_of_team.setdefault(gang.virtual_cluster, gang)
            return reasons.team_at_cap(gang, limit, self._used.teams[gang.virtual_cluster])
        return None

    def keep_room_for(self, gang: Gang) -> None:
        self._next_of_user.setdefault(gang.user, gang)
        self._next_of_team.setdefault(gang.virtual_cluster, gang)

    def next_in_line(self, gang: Gang) -> Gang | None:
        """The gang whose room under a cap this one would take. Small gangs could do so for ever."""
        ahead = self._next_of_user.get(gang.user)
        if ahead and not self.user_allows(gang, ahead.total.gpus):
            return ahead
        ahead = self._next_of_team.get(gang.virtual_cluster)
        if ahead and not self.team_allows(gang, ahead.total):
            return ahead
        return None
