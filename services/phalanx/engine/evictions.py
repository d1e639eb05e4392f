"""Finds victims for units, and shares that work among the units that have the same rights."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from phalanx.engine.clearing import Clearing, Take
from phalanx.engine.constraints import Present
from phalanx.engine.demand import Ask
from phalanx.engine.fit import Unit, is_plain
from phalanx.engine.grounds import Candidates, Grounds, Rights, rights_of
from phalanx.engine.nodes import Ints, Mask, slots
from phalanx.engine.packing import capacity
from phalanx.engine.preference import Preference
from phalanx.engine.runs import Pod
from phalanx.engine.state import State
from phalanx.engine.victims import choose_victims

_MOST_REMEMBERED_CELLS = 4_000_000


@dataclass(frozen=True, slots=True)
class Eviction:
    takes: tuple[Take, ...]
    victims: tuple[Pod, ...]
    room: Ints
    """With the victims gone."""
    present: Present


@dataclass(frozen=True, slots=True)
class _Precedent:
    """A search that knew its unit only by the number of its pods, and by how many fit in some rooms.

    For another unit with the same rights and the same numbers it would take every step alike.
    """

    rooms: Ints
    fitting: bytes
    eviction: Eviction | None


class Evictions:
    """For one cycle. It forgets all whenever a pod moves, or when it has grown too large."""

    def __init__(self, state: State, now: float) -> None:
        self._state = state
        self._now = now
        self._moves = state.moves
        self._scopes: dict[Rights, Scope] = {}
        self._cells = 0
        """In the matrices that the scopes keep."""

    def scope(self, unit: Unit, ask: Ask, *, calls_in_loans: bool) -> "Scope":
        state = self._state
        if self._moves != state.moves or self._cells > _MOST_REMEMBERED_CELLS:
            self._moves, self._scopes, self._cells = state.moves, {}, 0
        rights = rights_of(state, unit, ask, calls_in_loans=calls_in_loans)
        scope = self._scopes.get(rights)
        if scope is None:
            scope = self._scopes[rights] = Scope(state, rights, self._now, self._count)
        return scope

    def _count(self, cells: int) -> None:
        self._cells += cells


class Scope:
    """All that units with the same rights could evict."""

    def __init__(self, state: State, rights: Rights, now: float, count: Callable[[int], None]) -> None:
        self.grounds = Grounds(state, rights, now)
        self._state = state
        self._now = now
        self._count = count
        self._precedents: defaultdict[object, list[_Precedent]] = defaultdict(list)

    def find(self, unit: Unit, ask: Ask, allowed: Mask | None = None) -> Eviction | None:
        """Victims with which the unit fits on these nodes."""
        state, cleared = self._state, self._cleared
        if cleared is None:
            return None
        at_best = {kind: capacity(state, kind, cleared, allowed) for kind, _ in ask.parts}
        if any(at_best[kind].sum() < count for kind, count in ask.parts):
            return None
        kind = ask.parts[0][0]
        precedents = self._precedents[ask.size, kind.site_key, hash(at_best[kind].tobytes())]
        if allowed is None and is_plain(state, unit, ask):
            for precedent in precedents:
                if slots(precedent.rooms, kind.request).tobytes() == precedent.fitting:
                    return precedent.eviction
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
            measured = np.array(clearing.measured, np.int64).reshape(-1, len(cleared)).T
            rooms = np.hstack([state.nodes.later(), cleared, measured])
            precedents.append(_Precedent(rooms, slots(rooms, kind.request).tobytes(), eviction))
            self._count(2 * rooms.size)
        return eviction

    @cached_property
    def _candidates(self) -> Candidates:
        return self.grounds.candidates()

    @cached_property
    def _cleared(self) -> Ints | None:
        """The room with every candidate gone, if there is one."""
        if not len(entries := self._candidates.entries):
            return None
        cleared = self._state.nodes.later()
        self._state.census.give_back(cleared, entries)
        self._count(cleared.size + 4 * len(entries))
        return cleared

    @cached_property
    def _preference(self) -> Preference:
        return Preference(self._state.census, self._candidates, self._now)
