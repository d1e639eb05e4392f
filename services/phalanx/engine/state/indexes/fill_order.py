"""A node set's nodes in the order in which packing fills them, so that a start looks at a few and not all."""

import heapq
from bisect import bisect_left, insort
from collections.abc import Collection, Iterable, Sequence

import numpy as np

from phalanx.engine.state.indexes.emptiness import Emptiness
from phalanx.engine.state.journal import Reader
from phalanx.engine.state.node_sets import NodeSet
from phalanx.engine.state.nodes import Nodes
from phalanx.engine.state.room import Ints, Needs, fill_in_turn, slots_on, with_a_slot

_Entry = tuple[float, int, Sequence[int]]
"""A node's cost and column, both negated so that the busy end of the list is its last, and its room."""
_MOST_MISSES = 40
_WIDEST_GAP = 16
"""With more changes between requests on average, following them costs more than the vector search."""
_PAUSE = 16
"""So many requests are left to the vector search after too many misses, and before a line is made."""


class FillOrder:
    """Of the room beside active and leaving pods. It starts over when a node's outline changes."""

    def __init__(self, nodes: Nodes, emptiness: Emptiness) -> None:
        self._nodes = nodes
        self._emptiness = emptiness
        self._weights: object = None
        self._changes = Reader(nodes.room_changes)
        self._pause = 0
        self._asked_at = nodes.room_changes.position
        self._gap = 0.0
        self._line: list[_Entry] = []
        self._entries: dict[int, _Entry] = {}
        self._least: Needs = ()
        """What every request so far has asked for at least."""
        self._parked: set[int] = set()
        """The nodes that are left out because they lack even that."""

    def fill(
        self, node_set: NodeSet, needs: Needs, count: int, room: Ints, altered: Collection[int]
    ) -> list[int] | None:
        """The nodes of as many of the pods as fit. None if it gives no answer this time.

        `room` is the nodes' own, but for the `altered` columns.
        """
        if not self._is_worth_it():
            return None
        self._follow(node_set, needs)
        line: Iterable[_Entry] = reversed(self._line)
        if altered:
            own = [self._entry(node_set, room[:, at].tolist(), at) for at in altered if node_set.usable[at]]
            rest = (entry for entry in line if -entry[1] not in altered)
            line = heapq.merge(sorted(own, reverse=True), rest, reverse=True)
        if (placed := fill_in_turn(line, needs, count, _MOST_MISSES)) is None:
            self._pause = _PAUSE
        return placed

    def _is_worth_it(self) -> bool:
        changes = self._nodes.room_changes
        if self._weights is not (weights := self._emptiness.weights()):
            self._weights, self._changes, self._pause = weights, Reader(changes), _PAUSE
        self._gap += (min(changes.position - self._asked_at, 4 * _WIDEST_GAP) - self._gap) / 8
        self._asked_at = changes.position
        if self._gap > _WIDEST_GAP:
            return False
        self._pause -= (is_pausing := self._pause > 0)
        return not is_pausing

    def _entry(self, node_set: NodeSet, free: list[int], column: int) -> _Entry:
        return -(node_set.cost.item(column) + self._emptiness.of_one(free, column)), -column, free

    def _follow(self, node_set: NodeSet, needs: Needs) -> None:
        line, entries, room = self._line, self._entries, self._nodes.physical
        if (stale := self._changes.take()) is None:
            self._start_over(node_set, needs)
            return
        asked = dict(needs)
        for row, least in self._least:
            if asked.get(row, 0) < least:
                self._least = tuple(
                    (row, min(least, asked[row])) for row, least in self._least if row in asked
                )
                stale, self._parked = {*stale, *self._parked}, set()
                break
        for column in stale:
            if old := entries.pop(column, None):
                del line[-1 if line[-1] is old else bisect_left(line, old)]
            elif not node_set.usable[column]:
                continue
            if slots_on(free := room[:, column].tolist(), self._least, 1):
                entry = entries[column] = self._entry(node_set, free, column)
                insort(line, entry)
            else:
                self._parked.add(column)

    def _start_over(self, node_set: NodeSet, needs: Needs) -> None:
        room = self._nodes.physical
        fitting = with_a_slot(room, needs, node_set.usable)
        cost, columns = node_set.cost + self._emptiness.present(), fitting.nonzero()[0]
        columns = columns[cost.take(columns).argsort(kind="stable")[::-1]]
        rooms = zip(*room.take(columns, axis=1).tolist(), strict=True)
        self._line = list(zip((-cost.take(columns)).tolist(), (-columns).tolist(), rooms, strict=True))
        self._entries = dict(zip(columns.tolist(), self._line, strict=True))
        self._least, self._parked = needs, set(np.flatnonzero(node_set.usable & ~fitting).tolist())
