"""One scheduling cycle: every waiting unit gets its turn, in passes, until no turn changes anything."""

from phalanx.engine.backfill.heads import Heads
from phalanx.engine.cycle import timers
from phalanx.engine.cycle.actions import Actions
from phalanx.engine.cycle.held_room import settle_held_room
from phalanx.engine.cycle.moves import settle_moves
from phalanx.engine.cycle.order import ShortestFirst, Walk
from phalanx.engine.cycle.outcomes import Evicts, Obstacle, Starts, Waits
from phalanx.engine.cycle.repairs import free_kept_room, keep_room_for_repairs
from phalanx.engine.cycle.shortcuts import NoShortcuts
from phalanx.engine.cycle.turn import Turns
from phalanx.engine.cycle.windows import clear_windows
from phalanx.engine.eviction.search import Searches
from phalanx.engine.placement.asks import unit_of
from phalanx.engine.placement.units import Unit
from phalanx.engine.state.state import State
from phalanx.model.scheduling.plans import Plan
from phalanx.model.scheduling.policy import BackfillOrder


def run_cycle(state: State, shortcuts: NoShortcuts, now: float, max_decisions: float) -> Plan:
    """It stops early after an eviction, whose victims must rejoin the order before anybody passes them."""
    actions, searches = Actions(state, now, max_decisions), Searches(state, now)
    state.patience.postponed.clear()
    free_kept_room(state)
    timers.catch_up(state, now)
    settle_held_room(state, actions, now)
    clear_windows(state, actions, now)
    if state.memory.moves:
        settle_moves(state, actions, now)
    keep_room_for_repairs(state, now)
    is_settled = False
    while not (is_settled or actions.must_stop):
        is_settled = Pass(state, actions, searches, shortcuts, now).run()
    if not actions.must_stop:
        timers.give_up_repairs(state, actions, now)
    shortcuts.end_cycle(actions)
    timers.note_use(state, now)
    return Plan(actions.decisions(), now if actions.must_stop else timers.next_timer(state, now))


class Pass:
    """The heads are found anew in each pass."""

    def __init__(
        self, state: State, actions: Actions, searches: Searches, shortcuts: NoShortcuts, now: float
    ) -> None:
        self._state = state
        self._actions = actions
        self._shortcuts = shortcuts
        self._now = now
        self._heads = Heads(state, now)
        self._turns = Turns(state, self._heads, searches, shortcuts, now)
        state.memory.held_back.clear()
        shortcuts.begin_pass(self._heads)

    def run(self) -> bool:
        """Returns whether a further pass would change nothing."""
        state, heads, now = self._state, self._heads, self._now
        broken = len(state.runs.broken)
        in_queue_order = state.policy.backfill.order is BackfillOrder.QUEUE
        self._visit(Walk(state, self._shortcuts, now), only_finds_heads=not in_queue_order)
        if heads.all and not in_queue_order:
            self._visit(ShortestFirst(state, self._shortcuts, heads, now))
            self._visit(Walk(state, self._shortcuts, now))
        if not self._actions.must_stop:
            state.memory.heads = [*heads.all, *(unit.job.id for unit in heads.unpreemptible.values())]
        # A gang that is whole again may have surplus, in a queue that the walk did not know of.
        return self._shortcuts.end_pass() and len(state.runs.broken) >= broken

    def _visit(self, order: Walk | ShortestFirst, *, only_finds_heads: bool = False) -> None:
        state, heads, actions = self._state, self._heads, self._actions
        for row in () if actions.must_stop else order:
            unit = unit_of(state, row, self._now)
            if unit.job.id in heads.all:
                order.follow(unit, Waits(Obstacle.RESERVATION if len(heads.all) > 1 else Obstacle.ROOM))
                continue
            outcome = self._turns.take(unit, may_pass_a_head=not (only_finds_heads and heads.bind(unit)))
            if isinstance(outcome, Starts):
                heads.note_start(unit, outcome.ask, outcome.admission)
                actions.start(unit, outcome.ask, outcome.admission)
            elif isinstance(outcome, Evicts):
                actions.evict(unit, outcome)
            else:
                self._wait(unit, outcome)
            self._shortcuts.note(unit, outcome)
            if actions.must_stop:
                return
            order.follow(unit, outcome)

    def _wait(self, unit: Unit, waits: Waits) -> None:
        memory = self._state.memory
        if waits.reservation:
            self._heads.add(waits.reservation)
            memory.head_since.setdefault(unit.job.id, self._now)
        if waits.obstacle is Obstacle.RESERVATION:
            memory.held_back.add(unit.bucket.key)
