"""Where a pass has come to within one leaf."""

import heapq
from bisect import bisect_left
from collections.abc import Iterator, Sequence

from phalanx.engine.cycle.shortcuts import NoShortcuts
from phalanx.engine.state.accounts import Account
from phalanx.engine.state.backlog import Rank, Row
from phalanx.engine.state.seniority import OVERDUE
from phalanx.engine.state.state import State


class Cursor:
    """Goes through the rows in their order: all of the leaf's, or those of one user."""

    def __init__(self, state: State, leaf: Account, shortcuts: NoShortcuts, user: str | None = None) -> None:
        self.leaf = leaf
        self._extra: list[Row] = []
        self._state = state
        self._backlog = state.backlog
        self._shortcuts = shortcuts
        self._fronts = state.backlog.fronts if user is None else state.backlog.fronts_by_user[leaf.name]
        self._key = leaf.name if user is None else user
        self._at: Rank | tuple[()] = ()

    def peek(self) -> Row | None:
        return self._first_of(self._fronts.get(self._key, ()))

    def peek_above(self, head: Row) -> Row | None:
        """Like `peek`, for rows of a higher priority."""
        fronts = self._fronts.get(self._key, ())
        row = self._first_of(fronts[: bisect_left(fronts, (head.lowness,))])
        return row if row and row.lowness < head.lowness else None

    def peek_before(self, head: Row) -> Row | None:
        row = self.peek()
        return row if row and self.place_of(row) < self.place_of(head) else None

    def place_of(self, row: Row) -> tuple[object, ...]:
        return row.rank

    def until_pods_move(self) -> Iterator[Row]:
        state, moves = self._state, self._state.moves
        while moves == state.moves and (row := self.peek()):
            yield row
            self.pass_by(row)

    def pass_by(self, row: Row) -> None:
        """A job that started a surplus pod keeps its turn for the next."""
        self._at = row.next_rank if self._backlog.rows.get(row.job_id) is row else row.rank

    def also_visit(self, row: Row) -> None:
        """It is not the first of its bucket."""
        heapq.heappush(self._extra, row)

    def _first_of(self, fronts: Sequence[Row]) -> Row | None:
        row = self._shortcuts.first_candidate(self.leaf, fronts, bisect_left(fronts, self._at))
        extra = self._extra
        while extra and (extra[0] < self._at or self._backlog.rows.get(extra[0].job_id) is not extra[0]):
            heapq.heappop(extra)
        return extra[0] if extra and (row is None or extra[0] < row) else row


class AmongUsers(Cursor):
    """With `fairShare.users`: takes turns among the cursors of the leaf's users."""

    def __init__(self, state: State, leaf: Account, shortcuts: NoShortcuts) -> None:
        super().__init__(state, leaf, shortcuts)
        users = state.backlog.fronts_by_user[leaf.name]
        self._cursors = {user: Cursor(state, leaf, shortcuts, user) for user in users}
        self._places = {user: self.place_of(fronts[0]) for user, fronts in users.items()}
        """None is after its user's next row: within a pass, shares only rise."""
        self._heap = sorted((place, user) for user, place in self._places.items())

    def place_of(self, row: Row) -> tuple[object, ...]:
        """Of equal priority, the overdue go first, and then the user with the lowest share."""
        accounts, rank = self._state.accounts, row.rank
        if row.seniority[0] == OVERDUE:
            return *rank[:2], -1, *rank[2:]
        return *rank[:2], accounts.share_with(accounts.users(self.leaf, row.job.owner)[0], {}), *rank[2:]

    def peek(self) -> Row | None:
        while self._heap:
            place, user = self._heap[0]
            is_current = self._places.get(user) == place
            row = self._cursors[user].peek() if is_current else None
            if row and self.place_of(row) == place:
                return row
            heapq.heappop(self._heap)
            if row:
                self._enter(row)
            elif is_current:
                del self._places[user]
        return None

    def peek_above(self, head: Row) -> Row | None:
        row = self.peek()
        return row if row and row.lowness < head.lowness else None

    def pass_by(self, row: Row) -> None:
        self._cursors[row.job.owner].pass_by(row)

    def also_visit(self, row: Row) -> None:
        if cursor := self._cursors.get(user := row.job.owner):
            cursor.also_visit(row)
            if user not in self._places or self.place_of(row) < self._places[user]:
                self._enter(row)

    def _enter(self, row: Row) -> None:
        self._places[row.job.owner] = place = self.place_of(row)
        heapq.heappush(self._heap, (place, row.job.owner))
