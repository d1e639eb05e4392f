"""All that a pass skips or remembers. `NoShortcuts` gives every unit a full turn.

No shortcut changes what comes of a turn, and when a cycle ends, full turns find nothing more to do. Two can
change which of two turns comes first: a queue competes with its next candidate, not with a hopeless unit
before it, and a failed search for victims is repeated only once the other units have stopped evicting.
"""

from collections.abc import Callable, Sequence
from math import inf
from typing import NamedTuple

from phalanx.engine.backfill.heads import Heads
from phalanx.engine.backfill.reservation import Reservation
from phalanx.engine.cycle.actions import Actions
from phalanx.engine.cycle.candidate_filter import CandidateFilter
from phalanx.engine.cycle.contenders import Contender, Contenders
from phalanx.engine.cycle.likeness import Likeness
from phalanx.engine.cycle.outcomes import Evicts, Obstacle, Outcome, Starts, Waits
from phalanx.engine.cycle.refusals import Refusals
from phalanx.engine.eviction.search import Eviction
from phalanx.engine.placement.constraints import is_constrained
from phalanx.engine.placement.fit import fits, staying
from phalanx.engine.placement.units import Unit
from phalanx.engine.state.accounts import Account
from phalanx.engine.state.backlog import Bucket, Row
from phalanx.engine.state.demand import Ask
from phalanx.engine.state.state import State

FindRoom = Callable[[Unit, Sequence[Ask]], Starts | Obstacle]
FindVictims = Callable[[Unit, Sequence[Ask], Reservation | None], Evicts | Obstacle]


class NoShortcuts:
    def __init__(self, state: State) -> None:
        self._state = state

    def begin_pass(self, heads: Heads) -> None:
        self._heads = heads
        self._has_refused = self._is_unsettled = False

    def first_candidate(self, leaf: Account, rows: Sequence[Row], start: int) -> Row | None:
        """Of these first rows of buckets, the next that is worth a turn."""
        return rows[start] if start < len(rows) else None

    def no_turn_is_worth_it(self) -> bool:
        return False

    def first_contenders(self) -> "dict[Account, Contender | None] | None":
        """For a walk that has not begun: what each queue began an earlier one with, if it still holds."""
        return None

    def next_in_bucket(self, unit: Unit, waits: Waits) -> Row | None:
        """The next row of its bucket that might fare better than this unit did."""
        return unit.bucket.after(unit.row, inf)

    def free_room(self, unit: Unit, asks: Sequence[Ask], rule: FindRoom) -> Starts | Obstacle:
        return rule(unit, asks)

    def eviction(
        self, unit: Unit, asks: Sequence[Ask], own: Reservation | None, rule: FindVictims
    ) -> Evicts | Obstacle:
        return rule(unit, asks, own)

    def heads_refuse(self, unit: Unit, ask: Ask, eviction: Eviction) -> bool:
        """True only if no placement in these victims' room would be admitted."""
        return False

    def note(self, unit: Unit, outcome: Outcome) -> None:
        self._is_unsettled |= self._has_refused and isinstance(outcome, Starts)
        self._has_refused |= isinstance(outcome, Waits) and outcome.obstacle is not Obstacle.ORDER

    def end_pass(self) -> bool:
        """Whether the pool is at rest. A start may change the case of a unit that was refused before."""
        return not self._is_unsettled

    def end_cycle(self, actions: Actions) -> None:
        pass


class _FailedSearch(NamedTuple):
    row: Row
    moves: int
    heads: object
    obstacle: Obstacle


class Shortcuts(NoShortcuts):
    def __init__(self, state: State) -> None:
        super().__init__(state)
        self._failed: dict[int, _FailedSearch] = {}
        """By job, since the pool was last at rest."""
        self._is_thorough = False
        self._contenders = Contenders(state)

    def begin_pass(self, heads: Heads) -> None:
        super().begin_pass(heads)
        self._filter = CandidateFilter(self._state, heads)
        self._held_back, self._victimless = Refusals(self._state), Refusals(self._state)
        self._likenesses: dict[Bucket, Likeness] = {}
        self._has_trusted = False
        self._has_just_refused = False
        """After a start, the next unit will probably start too, and the bounds would need work."""

    def first_candidate(self, leaf: Account, rows: Sequence[Row], start: int) -> Row | None:
        return self._filter.first_candidate(leaf, rows, start)

    def no_turn_is_worth_it(self) -> bool:
        return self._filter.drops_all()

    def first_contenders(self) -> "dict[Account, Contender | None] | None":
        state, fair_share = self._state, self._state.policy.fair_share
        if not self._heads.vacant or fair_share.half_life_seconds or fair_share.users:
            return None
        return None if state.nodes.devices.has_types else self._contenders.current()

    def next_in_bucket(self, unit: Unit, waits: Waits) -> Row | None:
        """Its later units rank no higher and ask for the same, so they differ mainly in length."""
        state, heads = self._state, self._heads
        if unit.uniform and unit.bucket.size == 1:
            return None
        if heads.vacant and heads.of_pool and heads.of_pool[-1].unit.job is unit.job:
            longest = inf
        elif waits.obstacle is Obstacle.RESERVATION:
            longest = unit.limit_of(heads.longest_with_a_chance(unit))
        else:
            longest = -inf
        if not unit.uniform and any(is_constrained(state, unit.job, ask) for ask in unit.asks):
            if unit.bucket not in self._likenesses:
                self._likenesses[unit.bucket] = Likeness(state, unit.bucket)
            return self._likenesses[unit.bucket].next_with_a_chance(unit.row, longest)
        return unit.bucket.after(unit.row, longest) if longest > -inf else None

    def free_room(self, unit: Unit, asks: Sequence[Ask], rule: FindRoom) -> Starts | Obstacle:
        heads, uniform = self._heads, unit.uniform
        if self._has_just_refused and uniform and asks and not unit.caps_hit(asks[0]):
            if self._state.indexes.free_slots.of(uniform.shape) < uniform.pods:
                return Obstacle.ROOM
            if self._held_back.foretell(unit):
                return Obstacle.RESERVATION
            found = Obstacle.RESERVATION if heads.surely_refuse(unit, asks[0]) else rule(unit, asks)
        else:
            found = rule(unit, asks)
        if found is Obstacle.RESERVATION:
            self._held_back.add(unit, found, heads.longest_with_a_chance(unit))
        return found

    def eviction(
        self, unit: Unit, asks: Sequence[Ask], own: Reservation | None, rule: FindVictims
    ) -> Evicts | Obstacle:
        moves = self._state.moves
        if own is None:
            failed = self._failed.get(unit.job.id)
            if failed and failed.row is unit.row:
                if failed.moves == moves and failed.heads == self._heads_now():
                    return failed.obstacle
                if not self._is_thorough:
                    self._has_trusted = True
                    return failed.obstacle
            if obstacle := self._victimless.foretell(unit):
                return obstacle
        found = rule(unit, asks, own)
        if isinstance(found, Obstacle):
            self._failed[unit.job.id] = _FailedSearch(unit.row, moves, self._heads_now(), found)
            if asks and not self._waits_for_leaving_pods(unit):
                longest = self._heads.longest_with_a_chance(unit) if found is Obstacle.RESERVATION else -inf
                self._victimless.add(unit, found, longest)
        return found

    def _heads_now(self) -> object:
        return [(job_id, head.draining) for job_id, head in self._heads.all.items()]

    def _waits_for_leaving_pods(self, unit: Unit) -> bool:
        """It then needs no victims, which says nothing about a larger unit."""
        state = self._state
        return bool(state.nodes.leaving_pods and unit.uniform) and fits(
            state, unit, unit.asks[0], state.nodes.later(), staying
        )

    def heads_refuse(self, unit: Unit, ask: Ask, eviction: Eviction) -> bool:
        return self._heads.surely_refuse(unit, ask, eviction.room, eviction.victims)

    def note(self, unit: Unit, outcome: Outcome) -> None:
        if isinstance(outcome, Starts):
            self._filter.note_start()
            self._has_just_refused = False
            if self._has_refused:
                self._victimless.clear()
                self._held_back.clear()
                alone = len(self._state.accounts.leaves) == 1 and not (unit.caps or unit.bucket.terms)
                self._is_unsettled |= not alone or bool(outcome.admission.lenders or self._likenesses)
        elif isinstance(outcome, Waits) and outcome.obstacle is not Obstacle.ORDER:
            self._has_refused = self._has_just_refused = True
            self._filter.note_refusal()

    def end_pass(self) -> bool:
        self._is_thorough = not self._is_unsettled
        return not (self._is_unsettled or self._has_trusted)

    def end_cycle(self, actions: Actions) -> None:
        self._is_thorough = False
        if not actions.must_stop:
            self._failed.clear()
        if not actions.count:
            self._state.indexes.pod_table.use_idle_time()
        self._state.indexes.free_slots.tidy(len(self._state.backlog.buckets))
