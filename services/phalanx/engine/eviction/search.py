"""Finds victims for units, and shares that work among the units that have the same rights."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from phalanx.engine.eviction.candidates import Candidates, Reach
from phalanx.engine.eviction.clearing import Clearing, Take
from phalanx.engine.eviction.grounds import Grounds, Rights, rights_of
from phalanx.engine.eviction.preference import Preference
from phalanx.engine.eviction.victims import choose_victims, cost_of
from phalanx.engine.placement.allocations import Present
from phalanx.engine.placement.bounds import SlotBound
from phalanx.engine.placement.clusters import in_order_of
from phalanx.engine.placement.fit import needs_only_room, nobody
from phalanx.engine.placement.mixes import mix_for
from phalanx.engine.placement.packing import capacity
from phalanx.engine.placement.units import Unit
from phalanx.engine.state.demand import Ask
from phalanx.engine.state.room import Ints, Mask, slots
from phalanx.engine.state.runs import Pod
from phalanx.engine.state.shapes import Shape
from phalanx.engine.state.state import State

_MOST_REMEMBERED_CELLS = 4_000_000


@dataclass(frozen=True, slots=True)
class Eviction:
    takes: tuple[Take, ...]
    victims: tuple[Pod, ...]
    room: Ints
    """With the victims gone."""
    present: Present


class _Precedent:
    """A search that knew its unit only by the number of its pods, and by how many fit in some rooms.

    For another unit with the same rights and the same numbers it would take every step alike.
    """

    def __init__(
        self, shape: Shape, rooms: list[Ints], measured: list[int], eviction: Eviction | None
    ) -> None:
        self._shape = shape
        self._rooms = rooms
        self._measured = measured
        self._fitting = b""
        self.eviction = eviction

    def holds_for(self, shape: Shape) -> bool:
        if not self._fitting:
            measured = np.array(self._measured, np.int64).reshape(-1, len(self._rooms[0])).T
            self._rooms = [np.hstack([*self._rooms, measured])]
            self._fitting = slots(self._rooms[0], self._shape.needs).tobytes()
        return slots(self._rooms[0], shape.needs).tobytes() == self._fitting


@dataclass(slots=True)
class _Kept:
    cells: int = 0
    """About so many numbers are in the matrices of all searches."""


class Searches:
    """For one cycle. It forgets all whenever a pod moves, or when it has grown too large."""

    def __init__(self, state: State, now: float) -> None:
        self._state = state
        self._now = now
        self._moves = state.moves
        self._searches: dict[Rights, Search] = {}
        self._kept = _Kept()

    def open_to(self, unit: Unit, ask: Ask, *, calls_in_loans: bool) -> "Search | None":
        """None if the unit has no ground against anybody, or plainly not against enough."""
        state = self._state
        if ask.unsupported or (rights := rights_of(state, unit, ask, calls_in_loans=calls_in_loans)) is None:
            return None
        if self._moves != state.moves or self._kept.cells > _MOST_REMEMBERED_CELLS or not state.shortcuts:
            self._moves, self._searches, self._kept = state.moves, {}, _Kept()
        if (search := self._searches.get(rights)) is None:
            search = self._searches[rights] = Search(state, rights, self._now, self._kept)
        return search if search.reach.could_free(ask) else None

    def cheapest_cluster_first(self, unit: Unit, asks: Iterable[Ask], *, calls_in_loans: bool) -> list[Ask]:
        asks, costs = list(asks), {}
        for ask in asks:
            search = None if ask.cluster in costs else self.open_to(unit, ask, calls_in_loans=calls_in_loans)
            if search and (eviction := search.cheapest(unit, ask)):
                costs[ask.cluster] = cost_of(eviction.takes)
        return in_order_of(unit, asks, costs)

    def mix_for(self, unit: Unit, *, calls_in_loans: bool) -> Ask | None:
        """The mix of its roles that suits the room with every candidate gone."""
        searches = (self.open_to(unit, ask, calls_in_loans=calls_in_loans) for ask in unit.asks)
        if not (search := next(filter(None, searches), None)) or search.cleared is None:
            return None
        return mix_for(self._state, unit, search.cleared[0], nobody, unit.caps_exceeded)


class Search:
    """All that units with the same rights could evict."""

    def __init__(self, state: State, rights: Rights, now: float, kept: _Kept) -> None:
        self.grounds = Grounds(state, rights, now)
        self.reach = Reach(state, self.grounds)
        self._state = state
        self._now = now
        self._kept = kept
        self._precedents: defaultdict[object, list[_Precedent]] = defaultdict(list)

    def cheapest(self, unit: Unit, ask: Ask, allowed: Mask | None = None) -> Eviction | None:
        """Victims with which the unit fits on these nodes."""
        allowed = unit.within(allowed)
        if (allowed is not None and not allowed.any()) or self.cleared is None:
            return None
        state, (cleared, bound), shape = self._state, self.cleared, ask.parts[0].shape
        if state.shortcuts and bound.is_short_of(*ask.parts[-1]):
            return None
        precedents = self._precedents[ask.size, shape.node_set_key, shape.bottleneck]
        if allowed is None and needs_only_room(state, unit, ask):
            for precedent in precedents:
                if precedent.holds_for(shape):
                    return precedent.eviction
        at_best = {shape: capacity(state, shape, cleared, allowed) for shape, _ in ask.parts}
        if any(at_best[shape].sum() < count for shape, count in ask.parts):
            return None
        clearing, eviction = Clearing(state, unit, ask, self.grounds, allowed), None
        # Free room is used first, and that of terminating pods counts as free.
        if (
            not clearing.fits()
            and choose_victims(clearing, self._preference, cleared, at_best)
            and clearing.fits()
        ):
            victims = tuple(pod for take in clearing.takes for pod in take.pods)
            eviction = Eviction(tuple(clearing.takes), victims, clearing.room, clearing.present)
        if clearing.by_slots_alone:
            precedents.append(_Precedent(shape, [state.nodes.later(), cleared], clearing.measured, eviction))
            self._kept.cells += 4 * cleared.size + 2 * len(clearing.measured)
        return eviction

    @cached_property
    def _candidates(self) -> Candidates:
        return self.reach.candidates()

    @cached_property
    def cleared(self) -> tuple[Ints, SlotBound] | None:
        """The room with every candidate gone, if there is one."""
        if not len(entries := self._candidates.entries):
            return None
        cleared = self._state.nodes.later()
        self._state.indexes.pod_table.give_back(cleared, entries)
        self._kept.cells += cleared.size + 4 * len(entries)
        return cleared, SlotBound(self._state, cleared)

    @cached_property
    def _preference(self) -> Preference:
        return Preference(self._state.indexes.pod_table, self._candidates, self._now)
