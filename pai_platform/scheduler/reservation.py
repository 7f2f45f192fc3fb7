"""The room that a pool keeps for its first blocked gang, so that small ones cannot starve it."""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Sequence

from pai_platform.scheduler.claims import Claim, Ground
from pai_platform.scheduler.machines import Machines
from pai_platform.scheduler.room import Arrangement, Room, by_node
from pai_platform.scheduler.shares import Usage
from pai_platform.scheduler.snapshot import NOTHING, Gang, Hold, Pool, RunningGang


class Reservation:
    def __init__(
        self,
        gang: Gang,
        nodes: Arrangement,
        backfilled: Iterable[str],
        pool: Pool,
        machines: Machines,
        staying: Sequence[RunningGang],
    ) -> None:
        self.gang, self.nodes, self.backfilled = gang, nodes, set(backfilled)
        self.tasks = gang.tasks_on(nodes)
        self.lends = pool.preemption
        self._pool = pool
        self.is_old = False
        self._in_the_way = self._find_in_the_way(machines, staying)
        self._free_by = max(map(self._ends_by, self._in_the_way), default=-math.inf)
        # Only what is older counts against the holder: that much is sure to end.
        self._older = Usage()
        for running in staying:
            if (
                running.gang.virtual_cluster == gang.virtual_cluster
                and running.gang.submitted_at <= gang.submitted_at
            ):
                self._older.add(running.gang, running.total)

    @property
    def outlasts_the_pass(self) -> bool:
        """A gang that one ending makes room for need not save any up, and takes its fair turn.

        Otherwise it would get whichever place came free next, and be evicted for that.
        """
        if self.is_old or self.backfilled or len(self._in_the_way) != 1:
            return True
        return self._in_the_way[0].total.gpus < self.gang.total.gpus

    def yields_to(self, claim: Claim) -> bool:
        """Room is not kept from a gang that could evict the holder as soon as it had started."""
        gang, older = self.gang, self._older
        ground = claim.against(
            gang, gang.total, older.teams[gang.virtual_cluster], older.owners[gang.owner]
        )
        return self._pool.preemption if ground is Ground.GUARANTEE else ground is not None

    def is_over_in_time(self, gang: Gang, now: float) -> bool:
        return now + (gang.time_limit_seconds or math.inf) <= self._free_by < math.inf

    def lends_to(self, gang: Gang) -> bool:
        """Only to a gang that can be evicted again, and has not been through that already."""
        return self.lends and gang.preemptible and not gang.was_preempted

    def as_hold(self) -> Hold:
        return Hold(self.gang.id, self.nodes, firm=False, backfilled=frozenset(self.backfilled))

    def _find_in_the_way(
        self, machines: Machines, staying: Sequence[RunningGang]
    ) -> list[RunningGang]:
        """The gangs that must end before the holder fits, if they end by their time limits."""
        needed = by_node(self.tasks)
        free = {name: machines.free_soon(name) for name in needed}
        tasks = [
            (running, name, size)
            for running in staying
            for name, size in running.tasks
            if name in needed
        ]
        tasks.sort(key=lambda task: (self._ends_by(task[0]), task[2].times(-1), task[0].gang.id))
        in_the_way = {}
        for running, name, size in tasks:
            if not free[name].without_debt().holds(needed[name]):
                free[name] = free[name].plus(size)
                in_the_way[running.gang.id] = running
        return list(in_the_way.values())

    def _ends_by(self, running: RunningGang) -> float:
        return -math.inf if running.gang.id in self.backfilled else running.ends_by


def soonest_free(
    gang: Gang, machines: Machines, staying: Sequence[RunningGang], now: float
) -> Arrangement | None:
    """Where the gang would first fit, if running gangs ended in the order that we expect.

    Time limits come first. Past those, it bets on machines with few and young gangs, because
    what has run for weeks tends to run for weeks more.
    """
    age_on: Counter[str] = Counter()
    for running in staying:
        for name, _ in running.tasks:
            age_on[name] += 1 + int(now - running.placed_at)
    endings = sorted(
        (running.ends_by, age_on[name], name, size)
        for running in staying
        for name, size in running.tasks
    )

    def arrange_after(ended: int) -> Arrangement | None:
        freed = by_node((name, size) for _, _, name, size in endings[:ended])
        room = Room(
            machines.nodes, lambda name: machines.free_soon(name).plus(freed.get(name, NOTHING))
        )
        return room.arrange(gang)

    enough = bisect_left(range(len(endings)), True, key=lambda n: arrange_after(n) is not None)
    return arrange_after(enough)
