"""The order in which waiting units get their turn."""

import heapq
from bisect import bisect_left
from collections.abc import Iterator, Sequence

from phalanx.engine.accounts import Account
from phalanx.engine.backlog import Rank, Row
from phalanx.engine.sieve import Sieve
from phalanx.engine.state import State

Precedence = tuple[bool, float, float, int]
_Entry = tuple[Precedence, Account, Row]


def precedence(state: State, account: Account, row: Row) -> Precedence:
    """Among siblings: a guaranteed next unit first, then the lowest share, then the earlier submit time."""
    share = state.accounts.share(account)
    if state.policy.fair_share.half_life_seconds:
        share += state.past_use.shares.get(account.name, 0)
    return not (account.min and account.guarantees(row[6].demand.asks[0].requests)), share, row[2], row[3]


class _Cursor:
    """A position in one leaf. It meets the first row of each bucket, and later rows only when told to."""

    def __init__(self, state: State, leaf: Account, sieve: Sieve) -> None:
        self._state = state
        self._backlog = state.backlog
        self._leaf = leaf
        self._sieve = sieve
        self._at: Rank | tuple[()] = ()
        self.extra: list[Row] = []

    def peek(self) -> Row | None:
        fronts = self._backlog.fronts.get(self._leaf.name, ())
        row = self._sieve.sift(self._leaf, fronts, bisect_left(fronts, self._at))
        return (self.extra and self._extra_before(row)) or row

    def peek_above(self, rank: int) -> Row | None:
        """Like `peek`, for rows whose priority ranks before this one."""
        if self.extra:
            return row if (row := self.peek()) and row[0] < rank else None
        fronts = self._backlog.fronts.get(self._leaf.name, ())
        end = bisect_left(fronts, (rank,))
        return self._sieve.sift(self._leaf, fronts[bisect_left(fronts, self._at, 0, end) : end], 0)

    def until_pods_move(self) -> Iterator[Row]:
        """What `peek` and `pass_by` would give in turn, sifted in one go where the sieve can."""
        state, moves = self._state, self._state.moves
        fronts = self._backlog.fronts.get(self._leaf.name, ())
        for front in self._sieve.sift_all(self._leaf, fronts, bisect_left(fronts, self._at)) or ():
            row = None
            while row is not front:
                row = (self.extra and self._extra_before(front)) or front
                yield row
                self.pass_by(row)
                if moves != state.moves:
                    return
        while moves == state.moves and (row := self.peek()):
            yield row
            self.pass_by(row)

    def _extra_before(self, row: Row | None) -> Row | None:
        extra = self.extra
        while extra and (extra[0] < self._at or self._backlog.rows.get(extra[0][3]) is not extra[0]):
            heapq.heappop(extra)
        return extra[0] if extra and (row is None or extra[0] < row) else None

    def pass_by(self, row: Row) -> None:
        """A job that started a surplus pod keeps its turn for the next."""
        self._at = (row[0], row[1], row[2], row[3] + (self._backlog.rows.get(row[3]) is row))


class Walk:
    """One pass over the waiting units. Shares are read afresh after every turn."""

    def __init__(self, state: State, now: float, sieve: Sieve) -> None:
        self._state = state
        self._now = now
        leaves = (state.accounts.leaf(name) for name in state.backlog.fronts)
        self._cursors = {leaf: _Cursor(state, leaf, sieve) for leaf in leaves if leaf.takes_jobs}
        self._sieve = sieve

    def __iter__(self) -> Iterator[Row]:
        """Replacements for broken gangs, then heads whose patience has run out, then the tree."""
        state = self._state
        for job_id in list(state.broken):
            row = state.backlog.rows.get(job_id)
            if (
                row
                and row[6].demand.asks
                and not state.runs[job_id].blocked
                and state.runs[job_id].account.takes_jobs
            ):
                yield row
        for job_id, since in list(state.head_since.items()):
            if since + state.policy.backfill.patience_seconds > self._now:
                break
            yield from self._out_of_patience(job_id)
        yield from self._descend()

    def also_visit(self, row: Row | None) -> None:
        """Give a turn to a row that is not the first of its bucket."""
        if row and row[6].asks and row is not row[6].front:
            leaf = self._state.accounts.leaf(row[6].queue)
            if leaf in self._cursors:
                heapq.heappush(self._cursors[leaf].extra, row)

    def _out_of_patience(self, job_id: int) -> Iterator[Row]:
        """Only a higher priority in its own queue goes before it."""
        head = self._state.backlog.rows.get(job_id)
        cursor = head and head[6].asks and self._cursors.get(self._state.accounts.leaf(head[6].queue))
        if head and cursor and not head[1]:
            while row := cursor.peek_above(head[0]):
                yield row
                cursor.pass_by(row)
            if self._sieve.sift(self._state.accounts.leaf(head[6].queue), [head], 0):
                yield head

    def _descend(self) -> Iterator[Row]:
        if len(self._cursors) == 1:
            (cursor,) = self._cursors.values()
            while row := cursor.peek():
                yield row
                cursor.pass_by(row)
            return
        heaps: dict[Account | None, list[_Entry]] = {None: []}
        waiting = {account for leaf in self._cursors for account in leaf.path}

        def entry(account: Account) -> _Entry | None:
            if cursor := self._cursors.get(account):
                row = cursor.peek()
            else:
                row = below[0][2] if (below := heaps.get(account)) else None
            return row and (precedence(self._state, account, row), account, row)

        for account in sorted(waiting, key=lambda account: -account.number):
            if first := entry(account):
                heapq.heappush(heaps.setdefault(account.parent, []), first)
        state, top, leaves = self._state, heaps[None], self._state.accounts.leaves
        while top:
            row, moves = top[0][2], state.moves
            yield row
            leaf = leaves[row[6].queue]
            cursor = self._cursors[leaf]
            cursor.pass_by(row)
            if moves == state.moves and all(_leads_clearly(heaps[each.parent]) for each in leaf.path):
                yield from cursor.until_pods_move()
            for account in leaf.path:
                if following := entry(account):
                    heapq.heapreplace(heaps[account.parent], following)
                else:
                    heapq.heappop(heaps[account.parent])


def _leads_clearly(heap: Sequence[_Entry]) -> bool:
    """Whether the first queue stays first with any next unit, as long as no share changes."""
    share = heap[0][0][1]
    return all(rival[0][0] and rival[0][1] > share for rival in heap[1:3])
