"""The heads of one pass, and what they let start behind them: harmless units, and loans."""

from collections.abc import Iterator, Sequence
from functools import reduce
from math import inf
from typing import NamedTuple

import numpy as np

from phalanx.engine.backfill.loans import lends, lends_nothing
from phalanx.engine.backfill.reservation import Reservation
from phalanx.engine.placement.allocations import Present, Seat
from phalanx.engine.placement.allowances import not_allowed_yet
from phalanx.engine.placement.asks import unit_of
from phalanx.engine.placement.constraints import Planned
from phalanx.engine.placement.eligibility import could_ever_run
from phalanx.engine.placement.fit import fit, fit_now, nodes_of_use
from phalanx.engine.placement.seating import seats_for
from phalanx.engine.placement.shortness import is_guaranteed
from phalanx.engine.placement.units import Unit
from phalanx.engine.state.accounts import Account
from phalanx.engine.state.backlog import Standing
from phalanx.engine.state.demand import Ask
from phalanx.engine.state.room import Ints, Mask
from phalanx.engine.state.runs import Pod
from phalanx.engine.state.state import State


class Admission(NamedTuple):
    placed: list[int]
    lenders: Sequence[Reservation] = ()
    """The heads for which the unit is a loan."""
    seats: Sequence[Seat] = ()
    """Set if its pods get single devices."""
    in_own_window: bool = False


class Heads:
    def __init__(self, state: State, now: float) -> None:
        self._state = state
        self._now = now
        self.all: dict[int, Reservation] = {}
        self.of_pool: list[Reservation] = []
        self.of_cap: dict[Account, Reservation] = {}
        self.unpreemptible: dict[str, Unit] = {}
        """By resource: the first job that waits for the part of the pool that unpreemptible jobs may use."""
        self.vacant = state.policy.backfill.reservations > 0
        """Whether the pool has a reservation left to give."""
        self._unit: Unit | None = None
        self._outlasted: dict[Ask, list[Reservation]] = {}
        """For that unit. It lives for one turn, in which it alone may become a head or start."""

    def due_to(self, unit: Unit, *, has_room: bool) -> Reservation | None:
        """The reservation that this unit, which cannot start, is due."""
        state, leaf = self._state, unit.account
        if (
            not (self.vacant or (unit.caps and self.lacks_head_under(unit.caps)))
            and unit.job.gang.preemptible
        ):
            return None
        if unit.surplus or unit.job.id in self.all:
            return None
        asks = [
            ask
            for ask in unit.asks
            if could_ever_run(state, unit, ask) and not not_allowed_yet(state, unit, ask)
        ]
        if asks and not unit.job.gang.preemptible:
            excess = [state.accounts.unpreemptible_excess(leaf, ask.requests) for ask in asks]
            if all(excess):
                self.unpreemptible = dict.fromkeys(excess[0], unit) | self.unpreemptible
                return None
        if not asks:
            return None
        if under_caps := [ask for ask in asks if not unit.caps_hit(ask)]:
            if not self.vacant or (has_room and not self.of_pool):
                return None
            earlier = [head for head in self.of_pool if self._binds(head, unit, under_caps[0])]
            return Reservation(state, unit, asks, self._now, None, earlier)
        hit = [cap for cap, _ in unit.caps_hit(asks[0])]
        # A job that waits for its user's cap is a head for that user alone.
        unled = [cap for cap in [cap for cap in hit if cap in unit.users] or hit if cap not in self.of_cap]
        return Reservation(state, unit, asks, self._now, unled[-1], []) if unled else None

    def add(self, head: Reservation) -> None:
        self.all[head.unit.job.id] = head
        if head.cap is None:
            self.of_pool.append(head)
            self.vacant = len(self.of_pool) < self._state.policy.backfill.reservations
        else:
            self.of_cap[head.cap] = head

    def lacks_head_under(self, caps: Sequence[Account]) -> bool:
        """Whether one of these has a reservation left to give."""
        return any(cap not in self.of_cap for cap in caps)

    def binding(self, unit: Unit, ask: Ask) -> list[Reservation]:
        return [head for head in self._over(unit) if self._binds(head, unit, ask)]

    def bind(self, unit: Unit) -> bool:
        """Whether the unit is behind any head."""
        return bool(self.all) and any(self.binding(unit, ask) for ask in unit.asks)

    def outlasted(self, unit: Unit, ask: Ask) -> list[Reservation]:
        """The heads that bind the unit, and by whose time it might still run."""
        if unit is not self._unit:
            self._unit, self._outlasted = unit, {}
        heads = self._outlasted.get(ask)
        if heads is None:
            heads = self._outlasted[ask] = []
            for head in self._over(unit):
                if self._binds(head, unit, ask) and unit.seconds > head.window_seconds:
                    heads.append(head)
        return heads

    def surely_refuse(
        self, unit: Unit, ask: Ask, room: Ints | None = None, victims: tuple[Pod, ...] = ()
    ) -> bool:
        """Whether `admit` would refuse every placement in the free room, or in what victims leave."""
        if self._state.windows.all and self._state.windows.held_by(unit.account, self._now):
            return False
        for head in self.outlasted(unit, ask):
            if not lends(head, unit, self._state.policy) and head.is_surely_harmed(ask, room, victims):
                return True
        return False

    def closing_the_pool(self) -> Reservation | None:
        """A head that leaves no node to any unit that it binds."""
        state = self._state
        for head in () if state.windows.all else self.of_pool:
            is_strict = lends_nothing(head, state.policy) and head.promise is None
            if is_strict and head.wanted_nodes()[state.nodes.empty.any(axis=0)].all():
                return head
        return None

    def unpreemptible_ahead(self, unit: Unit, ask: Ask) -> Unit | None:
        """The earlier unpreemptible job that waits for what this unpreemptible unit would take."""
        if not self.unpreemptible or unit.job.gang.preemptible:
            return None
        beyond = self._state.accounts.unpreemptible_beyond(unit.account, ask.requests)
        waiting = (self.unpreemptible[resource] for resource in beyond if resource in self.unpreemptible)
        return next((other for other in waiting if _is_behind(unit, other)), None)

    def nodes_to_evict_on(self, unit: Unit, ask: Ask) -> Iterator[Mask | None]:
        """First all nodes on which it might be admitted (None: all), then those on which it surely is."""
        strict = [head for head in self.outlasted(unit, ask) if not lends(head, unit, self._state.policy)]
        unknown = [head for head in strict if head.promise is None]
        for heads in [unknown] if unknown == strict else [unknown, strict]:
            if not heads:
                yield None
            else:
                unwanted = ~reduce(np.logical_or, [head.wanted_nodes() for head in heads])
                yield unwanted & nodes_of_use(self._state, unit, ask) if unwanted.any() else unwanted

    def admit(
        self,
        unit: Unit,
        ask: Ask,
        placed: list[int],
        room: Ints,
        present: Present,
        victims: Sequence[Pod] = (),
        beside: Sequence[Seat] = (),
    ) -> Admission | None:
        """Where a unit that fits in this room may run: harmless if it can be, else as a loan if it may be.

        `beside` are the other pods of the same plan.
        """
        state = self._state
        if (seats := seats_for(state, ask, placed, room, present, beside)) is None:
            return None
        if not (self.all and (heads := self.outlasted(unit, ask))):
            return Admission(placed, (), seats)

        def harms(head: Reservation, nodes: list[int], seated: Sequence[Seat]) -> bool:
            return head.is_harmed(unit, Planned(unit.job, ask, nodes, seated), victims, beside)

        if not (harmed := [head for head in heads if harms(head, placed, seats)]):
            return Admission(placed, (), seats)
        if state.windows.all and (admission := self._in_own_window(unit, ask, room, present, beside)):
            return admission
        for head in heads:
            room = head.spare_room(unit, ask, room)
        careful = fit(state, unit, ask, room, present)
        seated = seats_for(state, ask, careful, room, present, beside) if careful else None
        if careful and seated is not None and not any(harms(head, careful, seated) for head in heads):
            return Admission(careful, (), seated)
        is_loan = all(lends(head, unit, state.policy) for head in harmed)
        return Admission(placed, harmed, seats) if is_loan else None

    def _in_own_window(
        self, unit: Unit, ask: Ask, room: Ints, present: Present, beside: Sequence[Seat]
    ) -> Admission | None:
        """While a window lasts, no head of another queue keeps its queues from its nodes."""
        state, heads = self._state, self.outlasted(unit, ask)
        rivals = {each for head in heads for each in state.windows.held_by(head.unit.account, self._now)}
        own = [each for each in state.windows.held_by(unit.account, self._now) if each not in rivals]
        placed = fit(state, unit, ask, room, present, state.windows.nodes_of(own)) if own else None
        seats = seats_for(state, ask, placed, room, present, beside) if placed else None
        return Admission(placed, (), seats, in_own_window=True) if placed and seats is not None else None

    def longest_with_a_chance(self, unit: Unit) -> float:
        """A like unit that was refused for its length can do better only if it runs no longer than this."""
        longest = -inf
        for ask in unit.asks:
            for head in self.outlasted(unit, ask):
                longest = max(longest, head.window_seconds)
        return longest

    def note_start(self, unit: Unit, ask: Ask, admission: Admission) -> None:
        binding = self.binding(unit, ask) if self.all and not admission.in_own_window else ()
        for head in self.all.values():
            loan = head in admission.lenders
            head.note_start(
                unit, ask, admission.placed, admission.seats, harmless=head in binding and not loan, loan=loan
            )

    def _binds(self, head: Reservation, unit: Unit, ask: Ask) -> bool:
        """A reservation never holds back a guaranteed unit of another queue, nor a pledge under its `max`."""
        if head.cap and unit.is_pledged(ask):
            return False
        if unit.account is head.unit.account:
            return _is_behind(unit, head.unit)
        guaranteed = False
        for queue in unit.account.below_fork(head.unit.account):
            guaranteed |= is_guaranteed(self._state, unit, ask, queue)
        return not guaranteed

    def _over(self, unit: Unit) -> list[Reservation]:
        """The heads of the pool, and of each `max` over the unit."""
        if not self.of_cap:
            return self.of_pool
        return [*self.of_pool, *(self.of_cap[cap] for cap in unit.caps if cap in self.of_cap)]


def heads_of_last_cycle(state: State, now: float) -> Heads:
    heads = Heads(state, now)
    for job_id in state.memory.heads:
        row = state.backlog.rows.get(job_id)
        if row and row.bucket.demand.asks and row.bucket.standing is not Standing.BLOCKED:
            unit = unit_of(state, row, now)
            if head := heads.due_to(unit, has_room=any(fit_now(state, unit, ask) for ask in unit.asks)):
                heads.add(head)
    return heads


def _is_behind(unit: Unit, head: Unit) -> bool:
    """A higher priority of the head's own queue passes it, unless the head is a broken gang."""
    outranks = unit.account is head.account and unit.job.priority > head.job.priority
    return unit.job.id != head.job.id and not (outranks and head.run is None)
