"""One unit's turn: it starts in free room, or evicts to make room, or waits."""

from collections.abc import Sequence

from phalanx.engine.backfill.heads import Heads
from phalanx.engine.backfill.loans import follow_drain_clock, may_call_in_loans
from phalanx.engine.backfill.reservation import Reservation
from phalanx.engine.cycle.moves import consolidate
from phalanx.engine.cycle.outcomes import Evicts, Obstacle, Outcome, Starts, Waits
from phalanx.engine.cycle.shortcuts import NoShortcuts
from phalanx.engine.eviction.search import Searches
from phalanx.engine.placement.allowances import not_allowed_yet
from phalanx.engine.placement.device_types import as_placed, of_each_type
from phalanx.engine.placement.eligibility import forbidden
from phalanx.engine.placement.fit import everyone, fit_avoiding, fit_now, fits, staying
from phalanx.engine.placement.units import Unit
from phalanx.engine.state.demand import Ask
from phalanx.engine.state.state import State


class Turns:
    """The turns of one pass. A turn only decides: the loop carries out its outcome."""

    def __init__(
        self, state: State, heads: Heads, searches: Searches, shortcuts: NoShortcuts, now: float
    ) -> None:
        self._state = state
        self._heads = heads
        self._searches = searches
        self._shortcuts = shortcuts
        self._now = now

    def take(self, unit: Unit, *, may_pass_a_head: bool = True) -> Outcome:
        """A unit that may not pass a head can still become one, and evict as one."""
        asks = self._open_asks(unit, unit.asks)
        found = self._shortcuts.free_room(unit, asks, self._free_room)
        if isinstance(found, Starts):
            return found if may_pass_a_head else Waits(Obstacle.ORDER)
        reservation = self._reservation(unit, has_room=found is Obstacle.RESERVATION)
        if found is Obstacle.ROOM and (may_pass_a_head or reservation):
            freed = self._shortcuts.eviction(unit, asks, reservation, self._eviction)
            if not isinstance(freed, Evicts):
                return Waits(freed, reservation)
            # A search that was postponed might have done with fewer victims, or none.
            if unit.job.id not in self._state.patience.postponed:
                return freed
        return Waits(found, reservation)

    def _open_asks(self, unit: Unit, asks: Sequence[Ask]) -> Sequence[Ask]:
        """A job that is not preemptible may not use others' guarantees, nor pass a like job that waits."""
        if len(asks) != 1 or forbidden(self._state, unit, asks[0]):
            asks = [ask for ask in asks if forbidden(self._state, unit, ask) is None]
        if unit.bucket.terms:
            asks = [ask for ask in asks if not_allowed_yet(self._state, unit, ask) is None]
        if unit.job.gang.preemptible:
            return asks
        excess, ahead = self._state.accounts.unpreemptible_excess, self._heads.unpreemptible_ahead
        return [ask for ask in asks if not (excess(unit.account, ask.requests) or ahead(unit, ask))]

    def _free_room(self, unit: Unit, asks: Sequence[Ask]) -> Starts | Obstacle:
        """The first ask that is under every cap, fits now, and delays no head or may be a loan."""
        state, obstacle = self._state, Obstacle.ROOM
        for ask in asks:
            if not unit.caps_hit(ask) and (placed := fit_now(state, unit, ask)):
                if admission := self._heads.admit(unit, ask, placed, state.nodes.free(), everyone):
                    return Starts(ask, admission)
                obstacle = Obstacle.RESERVATION
        return obstacle

    def _eviction(self, unit: Unit, asks: Sequence[Ask], own: Reservation | None) -> Evicts | Obstacle:
        """Moves, or else the cheapest victims, in whose place the whole unit fits and the heads admit it."""
        state, heads, obstacle = self._state, self._heads, Obstacle.ROOM
        has_choices = bool(unit.bucket.demand.choices)
        if has_choices and any(self._is_being_freed(unit, ask) for ask in asks):
            return obstacle
        if moves := next(
            filter(None, (consolidate(state, heads, unit, ask, self._now) for ask in asks)), None
        ):
            return moves
        calls_in_loans = own is not None and may_call_in_loans(state, own, self._now)
        if unit.bucket.demand.mixes and (mix := self._searches.mix_for(unit, calls_in_loans=calls_in_loans)):
            asks = [*asks, *self._open_asks(unit, [mix])]
        asks = self._with_types(unit, asks, calls_in_loans)
        if has_choices:
            asks = self._searches.cheapest_cluster_first(unit, asks, calls_in_loans=calls_in_loans)
        for ask in asks:
            if not (search := self._searches.open_to(unit, ask, calls_in_loans=calls_in_loans)):
                continue
            for allowed in heads.nodes_to_evict_on(unit, ask):
                if not (eviction := search.cheapest(unit, ask, allowed)):
                    obstacle = obstacle if allowed is None else Obstacle.RESERVATION
                    break
                obstacle, room, present = Obstacle.RESERVATION, eviction.room, eviction.present
                if self._shortcuts.heads_refuse(unit, ask, eviction):
                    continue
                placed = fit_avoiding(state, unit, ask, room, present, allowed)
                if placed and (admission := heads.admit(unit, ask, placed, room, present, eviction.victims)):
                    return Evicts(ask, admission, eviction)
        return obstacle

    def _is_being_freed(self, unit: Unit, ask: Ask) -> bool:
        """Nobody is evicted in one cluster while terminating pods make room in another."""
        state = self._state
        if not state.nodes.leaving_pods or unit.caps_hit(ask, later=True):
            return False
        return fits(state, unit, ask, state.nodes.later(), staying)

    def _with_types(self, unit: Unit, asks: Sequence[Ask], calls_in_loans: bool) -> Sequence[Ask]:
        """Grounds rest on device types: first those of the cheapest victims' nodes, and then each alone."""
        state = self._state
        if not state.nodes.devices.has_types:
            return asks
        typed = []
        for ask in (each for each in unit.bucket.demand.asks if each.is_untyped):
            search = self._searches.open_to(unit, ask, calls_in_loans=calls_in_loans)
            eviction = search and search.cheapest(unit, ask)
            if eviction and (placed := fit_avoiding(state, unit, ask, eviction.room, eviction.present)):
                typed.append(as_placed(state, ask, placed))
        for ask in asks:
            typed += of_each_type(state, ask)
        return self._open_asks(unit, list(dict.fromkeys(typed)))

    def _reservation(self, unit: Unit, *, has_room: bool) -> Reservation | None:
        """Set if the unit, which cannot start, is a head."""
        if reservation := self._heads.due_to(unit, has_room=has_room):
            reservation.draining = self._is_draining(reservation)
            follow_drain_clock(self._state, reservation, self._now)
        return reservation

    def _is_draining(self, head: Reservation) -> bool:
        """A head that would fit without its loans, if need be by evicting others too, makes no new ones."""
        if head.fits_without_loans():
            return True
        asks = head.asks if not head.preempts and head.loans() else ()
        return any(
            (search := self._searches.open_to(head.unit, ask, calls_in_loans=True))
            and search.grounds.reach_beyond_loans
            and search.cheapest(head.unit, ask)
            for ask in asks
        )
