"""One scheduling cycle: every waiting unit gets its turn, until no turn changes anything."""

import heapq
from collections.abc import Callable, Sequence
from math import inf

from phalanx.engine import timers
from phalanx.engine.actions import Actions
from phalanx.engine.backfill import Admission, Heads
from phalanx.engine.backlog import Bucket, Row, expected_seconds
from phalanx.engine.constraints import is_constrained
from phalanx.engine.demand import Ask
from phalanx.engine.evictions import Evictions
from phalanx.engine.fit import Unit, everyone, fit_avoiding, fit_now
from phalanx.engine.holds import settle_holds
from phalanx.engine.order import Precedence, Walk, precedence
from phalanx.engine.refusals import Refusals
from phalanx.engine.reservation import Reservation
from phalanx.engine.sieve import Sieve
from phalanx.engine.state import State
from phalanx.model.plans import Plan
from phalanx.model.policy import BackfillMode, BackfillOrder

_IDLE_CHORE = 1000
"""A cycle with nothing to decide takes so many changed jobs off the hands of the next search for victims."""
_CONSTRAINED_TURNS = 64
"""How many jobs of one bucket get a turn in a pass when their labels or namespaces may tell them apart."""


def run_cycle(state: State, now: float, max_decisions: float) -> Plan:
    """It stops early after an eviction, whose victims must rejoin the order before anybody passes them."""
    actions = Actions(state, now)
    half_life = state.policy.fair_share.half_life_seconds
    if half_life:
        state.past_use.advance(now, half_life)
    state.ceilings.tidy(len(state.backlog.buckets))
    timers.end_cooldowns(state, now)
    timers.watch_leaving_pods(state, now)
    settle_holds(state, actions, now)

    def must_stop() -> bool:
        return actions.stopped_pods or actions.count >= max_decisions

    evictions, thorough = Evictions(state, now), False
    while not must_stop():
        sweep = Pass(state, actions, evictions, now, must_stop, thorough=thorough)
        sweep.run()
        thorough = not sweep.unsettled
        if not (sweep.unsettled or sweep.trusted_old_failure):
            break
    if not must_stop():
        state.fruitless.clear()
        timers.release_unrepaired(state, actions, now)
    if not actions.count and len(state.census.stale) > _IDLE_CHORE:
        state.census.refresh()
    if half_life:
        state.past_use.current = {
            name: state.accounts.share(queue) for name, queue in state.accounts.named.items()
        }
    state.changed = must_stop()
    return Plan(actions.decisions(), now if state.changed else timers.next_timer(state, now))


class Pass:
    def __init__(
        self,
        state: State,
        actions: Actions,
        evictions: Evictions,
        now: float,
        must_stop: Callable[[], bool],
        *,
        thorough: bool,
    ) -> None:
        self._thorough = thorough
        self.trusted_old_failure = False
        self._state = state
        self._actions = actions
        self._evictions = evictions
        self._now = now
        self._must_stop = must_stop
        self._heads = Heads(state, now)
        self._sieve = Sieve(state, self._heads)
        self._held_back = Refusals(state)
        self._victimless = Refusals(state)
        self._refused = False
        self.unsettled = False
        """Whether a unit started after one was refused, which may alter that refusal."""
        self._constrained_turns: dict[object, int] = {}

    def run(self) -> None:
        state = self._state
        shortest = state.policy.backfill.order is not BackfillOrder.QUEUE
        self._walk(heads_only=shortest)
        if shortest and self._heads.all and not self._must_stop():
            self._shortest_first()
            if not self._must_stop():
                self._walk(heads_only=False)
        if not self._must_stop():
            state.heads = list(self._heads.all)
            state.pinned_heads = [unit.job.id for unit in self._heads.pinned.values()]

    def _walk(self, *, heads_only: bool) -> None:
        """With `heads_only`, units behind a head start nothing and only become heads themselves."""
        state, heads = self._state, self._heads
        walk = Walk(state, self._now, self._sieve)
        for row in walk:
            unit = Unit(state, row, self._now)
            was_front = row is unit.bucket.front
            looks_only = heads_only and bool(heads.all) and any(heads.binding(unit, ask) for ask in unit.asks)
            longest = self._turn(unit, may_start=not looks_only)
            if longest is None:
                if self._must_stop():
                    return
                walk.also_visit(state.backlog.rows.get(unit.job.id))
                if not was_front and unit.bucket.size:
                    walk.also_visit(unit.bucket.after(row, inf))
            elif longest > -inf and unit.bucket.size > 1:
                walk.also_visit(unit.bucket.after(row, longest + (self._now if unit.run else 0)))

    def _shortest_first(self) -> None:
        """Backfill candidates by their time limit or predicted run time, and then in queue order."""
        state, now = self._state, self._now
        predicts = state.policy.backfill.order is BackfillOrder.PREDICTED
        heap: list[tuple[float, list[Precedence], Row]] = []
        precedences: dict[str, list[Precedence]] = {}

        def offer(bucket: Bucket, longest: float = inf) -> None:
            if row := bucket.briefest(longest) if predicts else bucket.shortest():
                if bucket.queue not in precedences:
                    path = reversed(state.accounts.leaf(bucket.queue).path)
                    precedences[bucket.queue] = [precedence(state, account, row) for account in path]
                seconds = min(Unit(state, row, now).seconds, expected_seconds(row) if predicts else inf)
                heapq.heappush(heap, (seconds, precedences[bucket.queue], row))

        for name, fronts in state.backlog.fronts.items():
            leaf = state.accounts.leaf(name)
            for front in fronts if leaf.takes_jobs else ():
                if self._sieve.sift(leaf, [front], 0):
                    offer(front[6])
        while heap and not self._must_stop():
            row = heapq.heappop(heap)[2]
            if state.backlog.rows.get(row[3]) is row:
                longest = self._turn(Unit(state, row, now))
                if longest is None and row[6].size:
                    offer(row[6])
                elif predicts and longest is not None and -inf < longest < row[4]:
                    offer(row[6], longest)

    def _turn(self, unit: Unit, *, may_start: bool = True) -> float | None:
        """Start the unit, evict for it, or make it a head.

        None if it got its room. Otherwise how long a later unit of its bucket may run and have a chance.
        """
        state, heads = self._state, self._heads
        if unit.job.id in heads.all:
            return self._chance_of_next(unit, held_back=len(heads.all) > 1)
        asks = unit.asks if unit.job.gang.preemptible else self._open_to_pinned(unit)
        fits_now = False
        for ask in asks:
            if unit.account.capped and unit.account.caps_hit(ask.requests):
                continue
            if self._refused and unit.plain:
                if state.ceilings.of(unit.plain[0]) < ask.size:
                    break
                fits_now = True
                if self._held_back.foretell(unit) is not None:
                    break
            if not (fits_now and unit.plain and heads.surely_refuse(unit, ask)):
                if not (placed := fit_now(state, unit, ask)):
                    continue
                fits_now = True
                if admission := heads.admit(unit, ask, placed, state.nodes.free(), everyone):
                    if not may_start:
                        return -inf
                    self._start(unit, ask, admission)
                    return None
            self._held_back.add(unit, heads.longest_with_a_chance(unit))
        head = heads.candidate(unit, fits_now=fits_now)
        if head:
            self._watch_loans(head)
        evicted = False if fits_now or not (may_start or head) else self._try_eviction(unit, asks, head)
        if evicted:
            return None
        self._refused = True
        self._sieve.note_refusal()
        if head:
            heads.add(head)
            state.head_since.setdefault(unit.job.id, self._now)
        return self._chance_of_next(unit, held_back=fits_now or evicted is None)

    def _open_to_pinned(self, unit: Unit) -> tuple[Ask, ...]:
        accounts, heads = self._state.accounts, self._heads
        return tuple(
            ask
            for ask in unit.asks
            if not (accounts.pinned_excess(unit.account, ask.requests) or heads.pinned_ahead(unit, ask))
        )

    def _start(self, unit: Unit, ask: Ask, admission: Admission) -> None:
        state, heads = self._state, self._heads
        if heads.all:
            heads.note_start(unit, ask, admission, heads.binding(unit, ask))
        self._actions.start(unit, ask, admission)
        self._sieve.note_start()
        if self._refused:
            alone = len(state.accounts.leaves) == 1 and not unit.account.capped
            self.unsettled |= not alone or bool(admission.lenders or self._constrained_turns)

    def _try_eviction(self, unit: Unit, asks: Sequence[Ask], head: Reservation | None) -> bool | None:
        """Behind the heads, a search that failed is repeated only once the others have stopped evicting."""
        state = self._state
        if not head and (failure := state.fruitless.get(unit.job.id)):
            moves, outcome = failure
            if moves == state.moves or not self._thorough:
                self.trusted_old_failure |= moves != state.moves
                return outcome
        if not head and (longest := self._victimless.foretell(unit)) is not None:
            return False if longest == -inf else None
        outcome = self._evict(unit, asks, head)
        if not outcome:
            if asks:
                self._victimless.add(
                    unit, self._heads.longest_with_a_chance(unit) if outcome is None else -inf
                )
            state.fruitless[unit.job.id] = state.moves, outcome
        return outcome

    def _evict(self, unit: Unit, asks: Sequence[Ask], head: Reservation | None) -> bool | None:
        """None if it has victims, but a reservation forbids it to run in their place."""
        heads = self._heads
        outcome: bool | None = False
        for ask in asks:
            scope = self._evictions.scope(unit, ask, calls_in_loans=bool(head and self._may_call_in(head)))
            if not (scope and scope.grounds.could_free(ask)):
                continue
            for allowed in heads.nodes_to_evict_on(unit, ask):
                somewhere = allowed is None or allowed.any()
                if not (eviction := somewhere and scope.find(unit, ask, allowed)):
                    if allowed is not None:
                        outcome = None
                    break
                outcome, room, present, victims = None, eviction.room, eviction.present, eviction.victims
                if heads.surely_refuse(unit, ask, room, victims):
                    continue
                placed = fit_avoiding(self._state, unit, ask, room, present, allowed)
                if placed and (admission := heads.admit(unit, ask, placed, room, present, victims)):
                    self._actions.evict(unit, ask, admission, eviction)
                    return True
        return outcome

    def _may_call_in(self, head: Reservation) -> bool:
        backfill = self._state.policy.backfill
        since = self._state.draining_since.get(head.unit.job.id, inf)
        return backfill.mode is BackfillMode.PREEMPT or self._now >= since + backfill.drain_seconds

    def _watch_loans(self, head: Reservation) -> None:
        """The drain clock starts when the head would fit without its loans, and runs while one is left."""
        state, unit, now = self._state, head.unit, self._now
        loans = head.loans()
        head.draining = head.fits_without_loans() or (
            bool(loans)
            and not head.preempts
            and any(
                (scope := self._evictions.scope(unit, ask, calls_in_loans=True))
                and scope.grounds.reach_beyond_loans
                and scope.find(unit, ask)
                for ask in head.asks
            )
        )
        since = state.draining_since.get(unit.job.id)
        if since is not None and not any(pod.since <= since for pod in loans):
            del state.draining_since[unit.job.id]
        if head.draining and loans:
            state.draining_since.setdefault(unit.job.id, now)

    def _chance_of_next(self, unit: Unit, *, held_back: bool) -> float:
        """Later units of a bucket rank no higher and ask for the same, so they differ mainly in length."""
        state, heads = self._state, self._heads
        if unit.plain and unit.bucket.size == 1 and len(heads.all) == 1:
            return -inf
        if not unit.plain and any(is_constrained(state, unit.job, ask) for ask in unit.asks):
            turns = self._constrained_turns[unit.bucket] = self._constrained_turns.get(unit.bucket, 0) + 1
            has_room = any(
                all(state.ceilings.of(kind) >= count for kind, count in ask.parts) for ask in unit.asks
            )
            if turns < _CONSTRAINED_TURNS and has_room:
                return inf
        if heads.vacant and heads.of_pool and heads.of_pool[-1].unit.job is unit.job:
            return inf
        return heads.longest_with_a_chance(unit) if held_back else -inf
