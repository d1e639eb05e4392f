"""The order in which waiting units get their turn. Within a leaf, it is the order of their rows."""

import heapq
from collections.abc import Iterator, Sequence
from math import inf

from phalanx.engine.backfill.heads import Heads
from phalanx.engine.cycle.contenders import Contender, Precedence
from phalanx.engine.cycle.cursors import AmongUsers, Cursor
from phalanx.engine.cycle.outcomes import Obstacle, Outcome, Waits
from phalanx.engine.cycle.shortcuts import NoShortcuts
from phalanx.engine.placement.device_types import is_next_guaranteed
from phalanx.engine.placement.units import Unit
from phalanx.engine.state.accounts import Account
from phalanx.engine.state.backlog import Bucket, Row
from phalanx.engine.state.state import State
from phalanx.model.scheduling.policy import BackfillOrder, OrderBy


def precedence(state: State, account: Account, row: Row) -> Precedence:
    """Among siblings: a guaranteed next unit first, then the lowest share, then the earlier submit time."""
    share = state.accounts.share(account)
    if state.policy.fair_share.half_life_seconds:
        share += state.memory.past_use.shares.get(account.name, 0)
    is_guaranteed = account.min and is_next_guaranteed(state, account, row.bucket.demand)
    return not is_guaranteed, share, row.job.submitted_at, row.job_id


class Walk:
    """One pass over the waiting units. Shares are read afresh after every turn."""

    def __init__(self, state: State, shortcuts: NoShortcuts, now: float) -> None:
        self._state = state
        self._shortcuts = shortcuts
        self._now = now
        self._began_at = state.version
        self._queues = set(state.backlog.fronts)
        self._cursors: dict[str, Cursor] = {}
        self._heaps: dict[Account | None, list[Contender]] = {}
        """By queue, once the walk has looked below it: its children that have a unit left."""
        self._known: dict[Account, Contender | None] = {}
        """With what each queue begins."""

    def __iter__(self) -> Iterator[Row]:
        yield from self._repairs()
        yield from self._out_of_patience()
        yield from self._down_the_tree()

    def follow(self, unit: Unit, outcome: Outcome) -> None:
        """The walk meets the first row of each bucket by itself, and a later one after the one before."""
        if isinstance(outcome, Waits):
            self._also_visit(self._shortcuts.next_in_bucket(unit, outcome))
            return
        if row := self._state.backlog.rows.get(unit.job.id):
            self._also_visit(row)
        if unit.bucket.size and unit.bucket.front < unit.row:
            self._also_visit(unit.bucket.after(unit.row, inf))

    def _repairs(self) -> Iterator[Row]:
        """What broken gangs lack goes before everything else."""
        for job_id, run in list(self._state.runs.broken.items()):
            row = self._state.backlog.rows.get(job_id)
            if row and row.bucket.demand.asks and not run.blocked and run.account.takes_jobs:
                yield row

    def _out_of_patience(self) -> Iterator[Row]:
        """A head that has waited `patienceSeconds` goes next, after any higher priority in its queue.

        Under the order `smallest` it passes no job of its own queue.
        """
        state = self._state
        keeps_its_place = state.policy.order.by is OrderBy.SMALLEST
        for job_id, since in list(state.memory.head_since.items()):
            if since + state.policy.backfill.patience_seconds > self._now:
                break
            head = state.backlog.rows.get(job_id)
            if head and head.bucket.asks and not head.surplus and (cursor := self._cursor(head.bucket.queue)):
                while row := cursor.peek_before(head) if keeps_its_place else cursor.peek_above(head):
                    yield row
                    cursor.pass_by(row)
                if self._shortcuts.first_candidate(cursor.leaf, [head], 0):
                    yield head

    def _down_the_tree(self) -> Iterator[Row]:
        """At each level, the child with the best precedence."""
        state = self._state
        if len(self._queues) == 1:
            cursor = self._cursor(*self._queues)
            while cursor and (row := cursor.peek()):
                yield row
                cursor.pass_by(row)
            return
        if not self._queues or self._shortcuts.no_turn_is_worth_it():
            return
        has_begun = self._cursors or self._began_at != state.version
        known = None if has_begun else self._shortcuts.first_contenders()
        if known is None:
            waiting = {account for queue in self._queues for account in state.accounts.leaf(queue).path}
            known = dict.fromkeys(account for account in state.accounts.all if account not in waiting)
        self._known = known
        while (top := self._heap(None)) and not self._shortcuts.no_turn_is_worth_it():
            (_, row), moves = top[0], state.moves
            cursor = self._cursor(row.bucket.queue)
            assert cursor is not None
            heaps = [self._heap(account.parent) for account in cursor.leaf.path]
            yield row
            cursor.pass_by(row)
            if moves == state.moves and all(map(_leads_clearly, heaps)):
                yield from cursor.until_pods_move()
            for account, heap in zip(cursor.leaf.path, heaps, strict=True):
                if following := self._contender(account):
                    heapq.heapreplace(heap, following)
                else:
                    heapq.heappop(heap)

    def _heap(self, parent: Account | None) -> list[Contender]:
        if parent not in self._heaps:
            children, known = parent.children if parent else self._state.accounts.top, self._known
            known.update({each: self._contender(each) for each in children if each not in known})
            self._heaps[parent] = sorted(filter(None, map(known.__getitem__, children)))
        return self._heaps[parent]

    def _contender(self, account: Account) -> Contender | None:
        if account.takes_jobs:
            row = cursor.peek() if (cursor := self._cursor(account.name)) else None
        else:
            _, row = below[0] if (below := self._heap(account)) else (None, None)
        return row and (precedence(self._state, account, row), row)

    def _also_visit(self, row: Row | None) -> None:
        if (
            row
            and row.bucket.asks
            and row is not row.bucket.front
            and (cursor := self._cursor(row.bucket.queue))
        ):
            cursor.also_visit(row)

    def _cursor(self, queue: str) -> Cursor | None:
        state = self._state
        if (
            queue not in self._cursors
            and queue in self._queues
            and (leaf := state.accounts.leaf(queue)).takes_jobs
        ):
            kind = AmongUsers if state.policy.fair_share.users else Cursor
            self._cursors[queue] = kind(state, leaf, self._shortcuts)
        return self._cursors.get(queue)


class ShortestFirst:
    """Who may pass the heads: by time limit or predicted run time, and then in queue order."""

    def __init__(self, state: State, shortcuts: NoShortcuts, heads: Heads, now: float) -> None:
        self._state = state
        self._shortcuts = shortcuts
        self._heads = heads
        self._now = now
        self._predicts = state.policy.backfill.order is BackfillOrder.PREDICTED
        self._heap: list[tuple[float, list[Precedence], Row]] = []
        self._precedences: dict[str, list[Precedence]] = {}

    def __iter__(self) -> Iterator[Row]:
        state = self._state
        for name, fronts in state.backlog.fronts.items():
            if (leaf := state.accounts.leaf(name)).takes_jobs:
                self._precedences[name] = [precedence(state, each, fronts[0]) for each in reversed(leaf.path)]
                for front in fronts:
                    if self._shortcuts.first_candidate(leaf, [front], 0):
                        self._offer(front.bucket)
        while self._heap:
            row = heapq.heappop(self._heap)[-1]
            if state.backlog.rows.get(row.job_id) is row:
                yield row

    def follow(self, unit: Unit, outcome: Outcome) -> None:
        """Of like units, only one with a shorter limit is tried after a refusal. Others keep queue order."""
        if not isinstance(outcome, Waits):
            self._offer(unit.bucket)
        elif self._predicts and outcome.obstacle is Obstacle.RESERVATION:
            longest = self._heads.longest_with_a_chance(unit)
            if -inf < longest < unit.row.limit:
                self._offer(unit.bucket, longest)

    def _offer(self, bucket: Bucket, longest: float = inf) -> None:
        if bucket.size and (row := bucket.briefest(longest) if self._predicts else bucket.shortest()):
            seconds = min(
                Unit(self._state, row, self._now).seconds, row.expected_seconds if self._predicts else inf
            )
            heapq.heappush(self._heap, (seconds, self._precedences[bucket.queue], row))


def _leads_clearly(heap: Sequence[Contender]) -> bool:
    """Whether the first queue stays first with any next unit, as long as no share changes."""
    (_, share, _, _), _ = heap[0]
    return all(rival > (True, share, inf) for rival, _ in heap[1:3])
