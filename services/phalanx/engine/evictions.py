"""Finds victims for units, and shares that work among the units that have the same rights."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from phalanx.engine.clearing import Clearing, Take
from phalanx.engine.constraints import Present
from phalanx.engine.demand import Ask, Kind
from phalanx.engine.fit import Unit, is_plain
from phalanx.engine.grounds import Candidates, Grounds, Rights, rights_of
from phalanx.engine.leeway import Leeway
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


class _Precedent:
    """A search that knew its unit only by the number of its pods, and by how many fit in some rooms.

    For another unit with the same rights and the same numbers it would take every step alike.
    """

    def __init__(self, kind: Kind, rooms: list[Ints], measured: list[int], eviction: Eviction | None) -> None:
        self._kind = kind
        self._rooms = rooms
        self._measured = measured
        self._fitting = b""
        self.eviction = eviction

    def holds_for(self, kind: Kind) -> bool:
        if not self._fitting:
            measured = np.array(self._measured, np.int64).reshape(-1, len(self._rooms[0])).T
            self._rooms = [np.hstack([*self._rooms, measured])]
            self._fitting = slots(self._rooms[0], self._kind.request).tobytes()
        return slots(self._rooms[0], kind.request).tobytes() == self._fitting


@dataclass(slots=True)
class _Kept:
    cells: int = 0
    """About so many numbers are in the matrices of all scopes."""


class Evictions:
    """For one cycle. It forgets all whenever a pod moves, or when it has grown too large."""

    def __init__(self, state: State, now: float) -> None:
        self._state = state
        self._now = now
        self._moves = state.moves
        self._scopes: dict[Rights, Scope] = {}
        self._kept = _Kept()

    def scope(self, unit: Unit, ask: Ask, *, calls_in_loans: bool) -> "Scope | None":
        """None if the unit has no ground against anybody."""
        state = self._state
        if (rights := rights_of(state, unit, ask, calls_in_loans=calls_in_loans)) is None:
            return None
        if self._moves != state.moves or self._kept.cells > _MOST_REMEMBERED_CELLS:
            self._moves, self._scopes, self._kept = state.moves, {}, _Kept()
        scope = self._scopes.get(rights)
        if scope is None:
            scope = self._scopes[rights] = Scope(state, rights, self._now, self._kept)
        return scope


class Scope:
    """All that units with the same rights could evict."""

    def __init__(self, state: State, rights: Rights, now: float, kept: _Kept) -> None:
        self.grounds = Grounds(state, rights, now)
        self._state = state
        self._now = now
        self._kept = kept
        self._precedents: defaultdict[object, list[_Precedent]] = defaultdict(list)

    def find(self, unit: Unit, ask: Ask, allowed: Mask | None = None) -> Eviction | None:
        """Victims with which the unit fits on these nodes."""
        if self._cleared is None:
            return None
        state, (cleared, leeway), kind = self._state, self._cleared, ask.parts[0][0]
        if leeway.is_short_of(*ask.parts[-1]):
            return None
        precedents = self._precedents[ask.size, kind.site_key, kind.bottleneck]
        if allowed is None and is_plain(state, unit, ask):
            for precedent in precedents:
                if precedent.holds_for(kind):
                    return precedent.eviction
        at_best = {kind: capacity(state, kind, cleared, allowed) for kind, _ in ask.parts}
        if any(at_best[kind].sum() < count for kind, count in ask.parts):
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
            precedents.append(_Precedent(kind, [state.nodes.later(), cleared], clearing.measured, eviction))
            self._kept.cells += 4 * cleared.size + 2 * len(clearing.measured)
        return eviction

    @cached_property
    def _candidates(self) -> Candidates:
        return self.grounds.candidates()

    @cached_property
    def _cleared(self) -> tuple[Ints, Leeway] | None:
        """The room with every candidate gone, if there is one."""
        if not len(entries := self._candidates.entries):
            return None
        cleared = self._state.nodes.later()
        self._state.census.give_back(cleared, entries)
        self._kept.cells += cleared.size + 4 * len(entries)
        return cleared, Leeway(self._state, cleared)

    @cached_property
    def _preference(self) -> Preference:
        return Preference(self._state.census, self._candidates, self._now)
