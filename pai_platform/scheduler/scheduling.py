"""One pass. Each waiting gang, in its turn, starts, is given room that is being freed, or waits."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from pai_platform.scheduler import reasons
from pai_platform.scheduler.decisions import Decisions, Wait
from pai_platform.scheduler.packing import UndecidedError
from pai_platform.scheduler.pool_state import PoolState
from pai_platform.scheduler.preemption import Preemptor, Request
from pai_platform.scheduler.reservation import Reservation, soonest_free
from pai_platform.scheduler.room import Arrangement, Room
from pai_platform.scheduler.snapshot import Gang, Hold, Owner, Pool, Snapshot, sum_of
from pai_platform.scheduler.turns import Turns, leads_of, seniority

FAILED_SEARCHES_PER_USER = 8
"""One user's hopeless gangs must not use up the effort that a pass spends on preemption."""

RESERVATION_ATTEMPTS = 3


def schedule(snapshot: Snapshot, now: float) -> Decisions:
    queues: defaultdict[str, list[Gang]] = defaultdict(list)
    for gang in sorted(snapshot.waiting, key=seniority):
        queues[gang.pool].append(gang)
    passes = [
        _Pass(snapshot.pools.get(name) or Pool(name), waiting, snapshot, now).run()
        for name, waiting in sorted(queues.items())
    ]
    return Decisions(
        placements=tuple(item for decided in passes for item in decided.placements),
        preemptions=tuple(item for decided in passes for item in decided.preemptions),
        waits=tuple(item for decided in passes for item in decided.waits),
        holds=tuple(item for decided in passes for item in decided.holds),
    )


class _Pass:
    def __init__(self, pool: Pool, waiting: Sequence[Gang], snapshot: Snapshot, now: float) -> None:
        self._pool, self._snapshot, self._now = pool, snapshot, now
        self._waiting = {gang.id: gang for gang in waiting}
        self._state = state = PoolState(pool, waiting, snapshot, now)
        self._machines = state.machines
        leads = leads_of(waiting, (each.gang for each in state.staying.values()), state.shares)
        self._turns = Turns(pool, state.shares, state.used, snapshot.past_gpu_hours, leads)
        self._reservation: Reservation | None = None
        self._reservation_attempts = RESERVATION_ATTEMPTS
        self._contenders: set[Owner] = set()
        """Who has tried to take over the reservation."""
        self._failed_searches: Counter[Owner] = Counter()
        self._search_results: dict[object, str | None] = {}
        self._reasons: dict[str, str] = {}
        self._blocked: list[Gang] = []
        """For want of room. Their reasons are written last, when the room is known."""

    def run(self) -> Decisions:
        state = self._state
        self._restore_holds()
        rest = dict(self._waiting)
        for gang_id in list(state.firm_holds):
            self._follow_up(rest.pop(gang_id))
        if self._reservation:
            self._serve_reservation(self._reservation, rest)
        for gang_id in sorted(self._snapshot.promised.intersection(rest)):
            self._consider(rest.pop(gang_id))
        for gang in self._turns.order(rest.values()):
            self._consider(gang)

        holds = list(state.firm_holds.values())
        if self._reservation:
            holds.append(self._reservation.as_hold())
        waits = tuple(self._waits(holds))
        if self._reservation and not self._reservation.outlasts_the_pass:
            holds.pop()
        return Decisions(tuple(state.placements), tuple(state.preemptions), waits, tuple(holds))

    def _serve_reservation(self, reservation: Reservation, rest: dict[str, Gang]) -> None:
        """The holder goes first, but for those who would evict it as soon as it had started."""
        holder = reservation.gang
        for gang in self._turns.order(other for other in rest.values() if other is not holder):
            if not self._overrides_reservation(gang):
                break
            self._consider(rest.pop(gang.id))
            if self._reservation is not reservation:
                return
        self._consider(rest.pop(holder.id))

    def _restore_holds(self) -> None:
        """Keeps those of the last pass that still make sense."""
        state = self._state
        for hold in sorted(self._snapshot.holds, key=lambda hold: not hold.firm):
            gang = self._waiting.get(hold.gang_id)
            if not gang or not state.available.takes(gang, hold.nodes):
                continue
            if not (state.caps.user_allows(gang) and state.caps.team_allows(gang)):
                continue
            if not hold.firm:
                present = (i for i in hold.backfilled if i in state.staying or i in state.arriving)
                self._reserve(gang, hold.nodes, list(present)).is_old = True
            elif self._machines.soon.holds(gang.tasks_on(hold.nodes)):
                state.hold(gang, hold.nodes)

    def _follow_up(self, gang: Gang) -> None:
        """The gang has a firm hold. It starts there, or sooner somewhere else."""
        held = self._state.release(gang)
        is_free = self._machines.now.holds(gang.tasks_on(held))
        nodes = held if is_free else self._arrange(gang, self._machines.now_unreserved)
        if nodes and self._state.caps.allow_now(gang):
            self._state.start(gang, nodes)
        else:
            self._state.hold(gang, held)

    def _consider(self, gang: Gang) -> None:
        state = self._state
        why = state.why_impossible(gang) or self._why_not_its_turn(gang)
        if not why and (self._try_to_start(gang) or self._try_to_hold(gang)):
            self._end_reservation_of(gang)
            return
        if why := why or state.caps.refusal(gang) or self._try_to_reserve(gang):
            self._end_reservation_of(gang)
            self._reasons[gang.id] = why
        elif gang.id not in state.arriving:
            self._blocked.append(gang)

    def _why_not_its_turn(self, gang: Gang) -> str | None:
        caps = self._state.caps
        if not caps.user_allows(gang):
            return caps.refusal(gang)
        ahead = caps.next_in_line(gang)
        if not ahead or ahead.id in self._state.arriving:
            return None
        if self._holds_reservation(ahead) and self._overrides_reservation(gang):
            return None
        return caps.refusal(gang) or reasons.behind_under_a_cap(ahead)

    def _try_to_start(self, gang: Gang) -> bool:
        machines, reservation = self._machines, self._reservation
        if not self._state.caps.allow_now(gang):
            return False
        if reservation and reservation.gang is gang and machines.now.holds(reservation.tasks):
            nodes: Arrangement | None = reservation.nodes
        else:
            nodes = self._find_room(gang, machines.now_unreserved, machines.now)
        if nodes:
            self._state.start(gang, nodes)
        return bool(nodes)

    def _try_to_hold(self, gang: Gang) -> bool:
        """In room that is being freed anyway, or else by preemption."""
        state, machines = self._state, self._machines
        nodes = None
        if state.caps.team_allows(gang):
            nodes = self._find_room(gang, machines.soon_unreserved, machines.soon)
        if not nodes and self._pool.preemption:
            nodes = self._preempt_for(gang)
        if nodes:
            state.hold(gang, nodes)
        return bool(nodes)

    def _find_room(self, gang: Gang, unreserved: Room, any_room: Room) -> Arrangement | None:
        if not self._reservation:
            return self._arrange(gang, any_room)
        nodes = self._arrange(gang, any_room)
        if not nodes or self._holds_reservation(gang) or unreserved.holds(gang.tasks_on(nodes)):
            return nodes
        if elsewhere := self._arrange(gang, unreserved):
            return elsewhere
        if self._overrides_reservation(gang) or self._reservation.is_over_in_time(gang, self._now):
            return nodes
        if self._reservation.lends_to(gang):
            self._reservation.backfilled.add(gang.id)
            return nodes
        self._reasons[gang.id] = reasons.kept_for(self._reservation.gang)
        return None

    def _preempt_for(self, gang: Gang) -> Arrangement | None:
        if (
            self._preemptor.effort_left <= 0
            or self._failed_searches[gang.owner] >= FAILED_SEARCHES_PER_USER
        ):
            return None
        alike = gang.owner, gang.priority, gang.was_preempted, gang.groups
        if alike not in self._search_results:
            request = self._request(gang)
            if plan := self._preemptor.plan(request):
                for victim, ground in plan.victims:
                    self._state.evict(victim, gang, ground)
                    self._preemptor.forget(victim)
                self._note_backfill(gang, plan.nodes)
                return plan.nodes
            self._failed_searches[gang.owner] += 1
            self._search_results[alike] = self._why_not_yet(gang, request)
        if why := self._search_results[alike]:
            self._reasons[gang.id] = why
        return None

    def _request(self, gang: Gang) -> Request:
        machines, reservation = self._machines, self._reservation
        placed_by = self._now - self._pool.minimum_run_seconds
        request = Request(self._state.claim(gang), machines.free_soon, placed_by)
        if not reservation:
            return request
        if reservation.gang is gang:
            return replace(request, backfilled=reservation.backfilled)
        if reservation.lends_to(gang) or self._overrides_reservation(gang):
            return replace(request, avoid=machines.reserved)
        return replace(request, free_on=machines.unreserved_soon)

    def _note_backfill(self, gang: Gang, nodes: Arrangement) -> None:
        if (
            self._reservation
            and not self._holds_reservation(gang)
            and not self._overrides_reservation(gang)
            and not self._machines.soon_unreserved.holds(gang.tasks_on(nodes))
        ):
            self._reservation.backfilled.add(gang.id)

    def _why_not_yet(self, gang: Gang, request: Request) -> str | None:
        if not self._pool.minimum_run_seconds:
            return None
        if not self._preemptor.plan(replace(request, placed_by=math.inf)):
            return None
        if self._reservation and self._reservation.gang is gang:
            # Else there would always be one borrower too young to evict.
            self._reservation.lends = False
        return reasons.minimum_run_time(self._pool)

    def _try_to_reserve(self, gang: Gang) -> str | None:
        """Returns a reason if it turns out that the gang would not fit even on idle machines."""
        state = self._state
        if self._holds_reservation(gang):
            state.caps.keep_room_for(gang)
            return None
        if not self._reservation_attempts:
            return None
        if self._reservation:
            is_owners_first = gang.owner not in self._contenders
            self._contenders.add(gang.owner)
            if not (is_owners_first and self._overrides_reservation(gang)):
                return None
        self._reservation_attempts -= 1
        nodes = soonest_free(gang, self._machines, state.occupants(), self._now)
        with suppress(UndecidedError):
            nodes = nodes or state.available.arrange(gang)
        if not nodes:
            return state.why_no_arrangement(gang)
        self._reserve(gang, nodes, self._reservation.backfilled if self._reservation else ())
        if self._try_to_start(gang):  # In an arrangement that greedy placement had missed.
            self._end_reservation_of(gang)
        else:
            self._reservation_attempts = 0
            state.caps.keep_room_for(gang)
        return None

    def _reserve(self, gang: Gang, nodes: Arrangement, backfilled: Iterable[str]) -> Reservation:
        occupants = self._state.occupants()
        self._reservation = Reservation(
            gang, nodes, backfilled, self._pool, self._machines, occupants
        )
        self._machines.reserve(self._reservation.tasks)
        return self._reservation

    def _end_reservation_of(self, gang: Gang) -> None:
        if self._holds_reservation(gang):
            self._reservation = None
            self._machines.reserve(())

    def _holds_reservation(self, gang: Gang) -> bool:
        return self._reservation is not None and self._reservation.gang is gang

    def _overrides_reservation(self, gang: Gang) -> bool:
        return self._reservation is None or self._reservation.yields_to(self._state.claim(gang))

    def _arrange(self, gang: Gang, room: Room) -> Arrangement | None:
        return room.arrange(gang, spread=self._pool.fit == "worst")

    @cached_property
    def _preemptor(self) -> Preemptor:
        state = self._state
        nodes, staying = self._machines.nodes, state.staying.values()
        return Preemptor(self._pool, nodes, staying, state.shares, state.used, state.caps)

    def _waits(self, holds: Sequence[Hold]) -> Iterator[Wait]:
        """Places are the order in which the gangs would start if room came bit by bit."""
        state, why = self._state, self._reasons
        free = sum_of(self._machines.free_soon(n).without_debt() for n in self._machines.nodes)
        for hold in holds:
            if hold.firm:
                why[hold.gang_id] = reasons.room_is_being_freed(hold.nodes)
            elif hold.gang_id not in why:
                why[hold.gang_id] = reasons.reserved(self._waiting[hold.gang_id], hold.nodes)
        for gang in self._blocked:
            if gang.id not in why:
                why[gang.id] = reasons.no_room(gang, free)

        for place, hold in enumerate(holds, 1):
            yield Wait(hold.gang_id, place, why.pop(hold.gang_id))
        if self._reservation:
            state.used.add(self._reservation.gang, self._reservation.gang.total)
        rest = (self._waiting[gang_id] for gang_id in why if gang_id not in state.arriving)
        for place, gang in enumerate(self._turns.order(rest), len(holds) + 1):
            state.used.add(gang, gang.total)
            yield Wait(gang.id, place, why[gang.id])
