"""One pool during one pass: the books, and the decisions that change them."""

from collections.abc import Sequence

from pai_platform.scheduler import reasons
from pai_platform.scheduler.caps import Caps
from pai_platform.scheduler.claims import Claim, Ground
from pai_platform.scheduler.decisions import Placement, Preemption
from pai_platform.scheduler.feasibility import IdlePool, above_a_cap
from pai_platform.scheduler.machines import Machines
from pai_platform.scheduler.room import Arrangement
from pai_platform.scheduler.shares import Shares, Usage
from pai_platform.scheduler.snapshot import Gang, Hold, Pool, RunningGang, Snapshot


class PoolState:
    def __init__(self, pool: Pool, waiting: Sequence[Gang], snapshot: Snapshot, now: float) -> None:
        self.pool, self.now, self._snapshot = pool, now, snapshot
        nodes = [node for node in snapshot.nodes if node.pool == pool.name]
        self._unavailable = [node for node in nodes if node.unavailable]
        self._whole = IdlePool(nodes)
        self.available = IdlePool([node for node in nodes if not node.unavailable])
        # A machine that moved here still carries the gangs of its old pool.
        self.machines = Machines(nodes, snapshot.running)

        self.used = Usage()
        """By gangs that stay, start, or have a firm hold."""
        self._leaving = Usage()
        self.staying: dict[str, RunningGang] = {}
        for running in snapshot.running:
            if running.gang.pool != pool.name:
                continue
            (self._leaving if running.leaving else self.used).add(running.gang, running.total)
            if not running.leaving:
                self.staying[running.gang.id] = running

        teams = {*self.used.teams, *(gang.virtual_cluster for gang in waiting)}
        self.shares = Shares(self.available.capacity, snapshot.virtual_clusters, teams)
        self.caps = Caps(pool, self._whole.capacity, self.shares, self.used, self._leaving)

        self.placements: list[Placement] = []
        self.preemptions: list[Preemption] = []
        self.firm_holds: dict[str, Hold] = {}
        self.arriving: dict[str, tuple[Gang, Arrangement]] = {}
        """Gangs that start in this pass or have a firm hold."""

    def why_impossible(self, gang: Gang) -> str | None:
        """The cluster can shrink, and its limits change, after a job was accepted."""
        why = self._whole.too_small_for(gang)
        if why := why or above_a_cap(gang, self.pool, self._snapshot, self._whole.capacity):
            return reasons.no_longer_fits(why)
        if self._unavailable and self.available.too_small_for(gang):
            return self.why_no_arrangement(gang)
        return None

    def why_no_arrangement(self, gang: Gang) -> str:
        types = {group.gpu_type for group in gang.groups}
        if missed := [node for node in self._unavailable if any(map(node.is_a, types))]:
            return reasons.machines_unavailable(missed)
        return reasons.no_arrangement(gang, self._whole.largest())

    def claim(self, gang: Gang) -> Claim:
        return Claim(gang, self.pool, self.shares, self.used)

    def occupants(self) -> list[RunningGang]:
        """Who will be on the machines soon."""
        arriving = self.arriving.values()
        return [
            *self.staying.values(),
            *(RunningGang(gang, gang.tasks_on(nodes), self.now) for gang, nodes in arriving),
        ]

    def start(self, gang: Gang, nodes: Arrangement) -> None:
        self.machines.start(gang.tasks_on(nodes))
        self.used.add(gang, gang.total)
        self.arriving[gang.id] = gang, nodes
        self.placements.append(Placement(gang.id, nodes))

    def hold(self, gang: Gang, nodes: Arrangement) -> None:
        self.machines.hold(gang.tasks_on(nodes))
        self.used.add(gang, gang.total)
        self.arriving[gang.id] = gang, nodes
        self.firm_holds[gang.id] = Hold(gang.id, nodes, firm=True)

    def release(self, gang: Gang) -> Arrangement:
        nodes = self.firm_holds.pop(gang.id).nodes
        self.machines.vacate(gang.tasks_on(nodes))
        self.used.remove(gang, gang.total)
        del self.arriving[gang.id]
        return nodes

    def evict(self, victim: RunningGang, newcomer: Gang, ground: Ground) -> None:
        self.machines.vacate(victim.tasks)
        self.used.remove(victim.gang, victim.total)
        self._leaving.add(victim.gang, victim.total)
        del self.staying[victim.gang.id]
        reason = reasons.preempted(victim.gang, newcomer, ground)
        self.preemptions.append(Preemption(victim.gang.id, newcomer.id, reason))
