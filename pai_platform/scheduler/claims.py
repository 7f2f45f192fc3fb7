"""Who may take room from whom."""

from enum import Enum, auto

from pai_platform.scheduler.shares import Shares, Usage
from pai_platform.scheduler.snapshot import Gang, Pool, Resources


class Ground(Enum):
    GUARANTEE = auto()
    TEAM_SHARE = auto()
    USER_SHARE = auto()
    PRIORITY = auto()
    BACKFILL = auto()


class Claim:
    """A waiting gang's right to room, judged by what its owner would have once it ran.

    That takes no credit for victims in its own team, who may yet be spared.
    """

    def __init__(self, gang: Gang, pool: Pool, shares: Shares, used: Usage) -> None:
        self.gang = gang
        self._by_priority = pool.policy == "priority"
        self._shares = shares
        team = gang.virtual_cluster
        self._standing = shares.standing(team, used.teams[team].plus(gang.total))
        self._user_share = shares.fraction(used.owners[gang.owner].plus(gang.total))

    def against(
        self, other: Gang, size: Resources, team_keeps: Resources, user_keeps: Resources
    ) -> Ground | None:
        """On what ground it may take `size` from the other, whose team and user keep so much.

        Fair share never leaves the loser with less than the winner, so they cannot swap back.
        """
        team = other.virtual_cluster
        same_team = team == self.gang.virtual_cluster
        if not same_team:
            if self._shares.standing(team, team_keeps.plus(size)) <= 0:
                return None
            if self._standing <= 0:
                return Ground.GUARANTEE
        if self._by_priority:
            return Ground.PRIORITY if other.priority < self.gang.priority else None
        if same_team:
            richer = self._shares.fraction(user_keeps) >= self._user_share
            return Ground.USER_SHARE if richer and other.user != self.gang.user else None
        richer = self._shares.standing(team, team_keeps) >= self._standing
        return Ground.TEAM_SHARE if richer else None
