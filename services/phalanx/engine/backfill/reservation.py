"""A head's reservation: the earliest time at which it fits, and what would delay that time."""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from math import inf

import numpy as np

from phalanx.engine.backfill.forecast import Forecast, lasts_beyond
from phalanx.engine.backfill.spare_room import bound_beside, is_overdrawn, most_spare
from phalanx.engine.placement.allocations import Seat
from phalanx.engine.placement.bounds import SlotBound
from phalanx.engine.placement.constraints import Planned, is_constrained
from phalanx.engine.placement.fit import fit, fits, needs_only_room, nodes_of_use, occupy, staying
from phalanx.engine.placement.units import Unit
from phalanx.engine.state.accounts import Account
from phalanx.engine.state.demand import Ask
from phalanx.engine.state.room import Ints, Mask, charge, slots
from phalanx.engine.state.runs import Pod, requests_of
from phalanx.engine.state.state import State
from phalanx.model.scheduling.policy import BackfillMode

Cap = tuple[Account, str]
_TOLERANCE_SECONDS = 1e-6
_MOST_BOUNDS = 64


@dataclass(slots=True)
class Promise:
    """A known time, with the room and the headroom under each cap that the head will find then."""

    at: float
    ask: Ask
    room: Ints
    headroom: dict[Cap, int]
    unit: Unit
    """The head, as the windows will treat it then."""
    footprint: Ints | None = None
    """The very room that the head will take, once a later reservation is planned around it."""


class Reservation:
    """Its time is worked out only when somebody needs it."""

    def __init__(
        self,
        state: State,
        unit: Unit,
        asks: Sequence[Ask],
        now: float,
        cap: Account | None,
        earlier: "list[Reservation]",
    ) -> None:
        self._state = state
        self._now = now
        self._earlier = earlier
        self.unit = unit
        self.asks = asks
        self.cap = cap
        """The queue for whose `max` it waits. None for a head of the pool."""
        self.draining = False
        """Whether the head would fit without its loans."""
        self.preempts = (
            state.policy.backfill.mode is BackfillMode.PREEMPT
            and unit.job.id not in state.memory.cooling_since
        )
        self._loans_at, self._loans = -1, list[Pod]()
        self._planned = False
        self._promise: Promise | None = None
        self._wanted: Mask | None = None
        self._gone: set[Pod] = set()
        self._bounds: dict[tuple[Pod, ...], SlotBound] = {}
        """Since the last start, by the victims, who alone decide the room."""

    @property
    def promise(self) -> Promise | None:
        """None while the time is unknown."""
        if not self._planned:
            self._planned = True
            self._gone = set(self.loans()) if self.preempts else set()
            forecast = Forecast(self._state, self._now, self._gone)
            found = [promise for ask in self.asks if (promise := self._earliest(forecast, ask))]
            self._promise = min(found, key=lambda promise: promise.at, default=None)
        return self._promise

    @property
    def window_seconds(self) -> float:
        """A unit that runs no longer than this is gone by the head's time."""
        promise = self._promise if self._planned else self.promise
        return promise.at - self._now + _TOLERANCE_SECONDS if promise else -inf

    def loans(self) -> list[Pod]:
        state = self._state
        if self._loans_at != state.moves:
            lent = state.memory.loans.by_head.get(self.unit.job.id, {})
            pods = ((pod, taken) for job_id, taken in lent.items() for pod in state.runs[job_id].pods())
            self._loans_at, self._loans = (
                state.moves,
                [pod for pod, taken in pods if pod.slot in taken and staying(pod)],
            )
        return self._loans

    def fits_without_loans(self) -> bool:
        state, gone = self._state, set(self.loans())
        if not gone and not state.nodes.leaving_pods:
            return False
        room = _without(state.nodes.later(), gone)
        return any(
            all(
                dict(ask.requests)[resource]
                <= self.unit.headroom(ask, account, resource, later=True) + _use(gone, account, resource)
                for account, resource in self.unit.caps_hit(ask, later=True)
            )
            and fits(state, self.unit, ask, room, lambda pod: staying(pod) and pod not in gone)
            for ask in self.asks
        )

    def wanted_nodes(self) -> Mask:
        """The nodes that the head waits for. One that lacks only headroom under its cap waits for none."""
        if self._wanted is None:
            state, unit = self._state, self.unit
            self._wanted = np.zeros(state.nodes.width, np.bool_)
            if not (
                self.cap and any(fits(state, unit, ask, state.nodes.later(), staying) for ask in self.asks)
            ):
                for ask in self.asks:
                    self._wanted |= nodes_of_use(state, unit, ask)
        return self._wanted

    def is_surely_harmed(self, ask: Ask, room: Ints | None = None, victims: tuple[Pod, ...] = ()) -> bool:
        """Wherever these pods run past its time: in the free room, or in the room that victims leave."""
        state, promise = self._state, self.promise
        if promise is None or promise.footprint is not None or state.nodes.sharing.rows:
            return False
        if (bound := self._bounds.get(victims)) is None:
            if len(self._bounds) == _MOST_BOUNDS:
                self._bounds.clear()
            promised = _without(promise.room, {pod for pod in victims if self._stays(pod, promise.at)})
            room = state.nodes.free() if room is None else room
            bound = self._bounds[victims] = bound_beside(state, promise.ask, promised, room)
        return bound.is_short_of(*ask.parts[-1])

    def is_harmed(self, unit: Unit, planned: Planned, victims: Sequence[Pod], beside: Sequence[Seat]) -> bool:
        """By a unit that runs as planned until after the head's time, in place of these victims."""
        state, promise, ask, placed = self._state, self.promise, planned.ask, planned.placed
        taken = {cap: amount for cap, amount in self._caps_of(ask) if cap[0] in unit.caps}
        needed = dict(self._caps_of(promise.ask if promise else self.asks[0]))
        if promise is None:
            return bool(self.wanted_nodes()[placed].any()) or any(
                needed[cap] + amount - _use(victims, *cap) > cap[0].headroom(cap[1], later=True)
                for cap, amount in taken.items()
                if cap in needed
            )
        gone = {pod for pod in victims if self._stays(pod, promise.at)}
        if any(
            needed[cap] + taken[cap] - _use(gone, *cap) > promise.headroom[cap]
            for cap in needed.keys() & taken
        ):
            return True
        room = _without(promise.room, gone)
        occupy(room, ask, placed, planned.seats)
        if beside:
            occupy(room, ask, [], beside)
            planned = replace(planned, seats=[*beside, *planned.seats])
        if promise.footprint is not None:
            return is_overdrawn(state.nodes, room - promise.footprint, promise.footprint)
        return not fits(
            state,
            promise.unit,
            promise.ask,
            room,
            lambda pod: self._stays(pod, promise.at) and pod not in gone,
            None,
            planned,
        )

    def spare_room(self, unit: Unit, ask: Ask, room: Ints) -> Ints:
        """The part of this room that the head can best do without."""
        state, promise = self._state, self.promise
        if promise is None:
            return np.where(self.wanted_nodes(), 0, room)
        if (
            promise.footprint is None
            and promise.unit.open is None
            and needs_only_room(state, self.unit, promise.ask)
            and len(ask.parts) == 1
            and not promise.ask.parts[0].shape.fraction
        ):
            return most_spare(state, promise.ask, promise.room, ask.parts[0].shape, ask.size, room)
        taken = self._footprint(promise, room) if promise.footprint is None else promise.footprint
        spare: Ints = np.minimum(room, promise.room - taken)
        return spare

    def note_start(
        self, unit: Unit, ask: Ask, placed: list[int], seats: Sequence[Seat], *, harmless: bool, loan: bool
    ) -> None:
        """A unit that was free to pass may have moved the time, which is then worked out anew."""
        promise = self._promise
        self._bounds.clear()
        if (loan and self.preempts) or is_constrained(self._state, unit.job, ask) or not (harmless or loan):
            self._planned, self._promise, self._wanted = False, None, None
        elif promise and unit.seconds > self.window_seconds:
            occupy(promise.room, ask, placed, seats)
            for cap, amount in self._caps_of(ask):
                if cap in promise.headroom and cap[0] in unit.caps:
                    promise.headroom[cap] -= amount

    def _caps_of(self, ask: Ask) -> list[tuple[Cap, int]]:
        capped = self.unit.caps
        return [
            ((queue, name), amount) for queue in capped for name, amount in ask.requests if name in queue.max
        ]

    def _stays(self, pod: Pod, at: float) -> bool:
        return lasts_beyond(pod, at) and pod not in self._gone

    def _footprint(self, promise: Promise, free: Ints) -> Ints:
        """Where the head would go: into room that is not free now, as far as that is possible."""
        state = self._state
        unlike = ~np.any([slots(free, shape.needs) > 0 for shape, _ in promise.ask.parts], axis=0)
        for room, allowed in (
            (promise.room - np.maximum(free, 0), None),
            (promise.room, unlike),
            (promise.room, None),
        ):
            if placed := fit(
                state, promise.unit, promise.ask, room, lambda pod: self._stays(pod, promise.at), allowed
            ):
                occupy(left := promise.room.copy(), promise.ask, placed)
                return promise.room - left
        return np.zeros_like(promise.room)

    def _earliest(self, forecast: Forecast, ask: Ask) -> Promise | None:
        """Room only grows with time, except where a reservation or a window begins: bisect between those."""
        state, seconds = self._state, self.unit.seconds
        windows = self.unit.windows(state) if state.windows.all else {}
        if (
            state.shortcuts
            and not (self._earlier or self.unit.caps or windows)
            and needs_only_room(state, self.unit, ask)
        ):
            at = forecast.first_with_room(*ask.parts[0])
            return None if at is None else Promise(at, ask, forecast.room(at).copy(), {}, self.unit)
        others: list[tuple[float, float, Ints]] = []
        allowed: Mask | None = None
        for other in self._earlier:
            if (promise := other.promise) is None:
                allowed = ~other.wanted_nodes() & (True if allowed is None else allowed)
                continue
            if promise.footprint is None:
                promise.footprint = other._footprint(promise, state.nodes.free())
            others.append((promise.at, promise.at + other.unit.seconds, promise.footprint))

        def room_from(start: float) -> Ints:
            room = None
            for at in [start, *(begins for begins, _, _ in others if start < begins < start + seconds)]:
                then = forecast.room(at) - sum(taken for begins, ends, taken in others if begins <= at < ends)
                room = then if room is None else np.minimum(room, then)
            assert room is not None
            return room

        def fits_from(at: float) -> bool:
            return all(amount <= forecast.headroom(*cap, at) for cap, amount in self._caps_of(ask)) and fits(
                state,
                self.unit.starting_at(state, at),
                ask,
                room_from(at),
                lambda pod: self._stays(pod, at),
                allowed,
            )

        times = sorted(
            {
                *forecast.times(),
                *(ends for _, ends, _ in others if ends < inf),
                *(each.end for each in windows),
            }
        )
        cuts = {bisect_left(times, begins - seconds + _TOLERANCE_SECONDS) for begins, _, _ in others}
        cuts.update(bisect_left(times, closes) for closes in windows.values())
        for low, high in pairwise(sorted({0, len(times), *cuts})):
            if (first := bisect_left(times, True, low, high, key=fits_from)) < high:
                at = times[first]
                return Promise(
                    at,
                    ask,
                    room_from(at),
                    {cap: forecast.headroom(*cap, at) for cap, _ in self._caps_of(ask)},
                    self.unit.starting_at(state, at),
                )
        return None


def _without(room: Ints, pods: Iterable[Pod]) -> Ints:
    room = room.copy()
    for pod in pods:
        charge(room, pod.shape.needs, (pod.node,), -1)
    return room


def _use(pods: Iterable[Pod], account: Account, resource: str) -> int:
    return requests_of(pod for pod in pods if account in pod.run.charged).get(resource, 0)
