"""A site's nodes in the order in which `pack` fills them, so that a start looks at a few and not at all."""

from bisect import bisect_left, insort
from collections.abc import Sequence

import numpy as np

from phalanx.engine.nodes import Nodes, Request
from phalanx.engine.sites import Site

_Entry = tuple[float, int, Sequence[int]]
"""A node's cost and column, both negated so that the busy end of the list is its last, and its room."""
_MOST_MISSES = 40
_WIDEST_GAP = 16
"""With more shifts between requests on average, following them costs more than the vector search."""
_PAUSE = 16
"""So many requests are left to the vector search after too many misses, and before a line is made."""


class Lineup:
    """Of the room beside active and leaving pods. It has at most one entry for each node.

    It catches up before each answer, and starts over when a node's size, labels or state change.
    """

    def __init__(self, nodes: Nodes) -> None:
        self._nodes = nodes
        self._weights: object = None
        self._seen = -1
        self._pause = 0
        self._asked_at = nodes.shifts
        self._gap = 0.0
        self._line: list[_Entry] = []
        self._entries: dict[int, _Entry] = {}
        self._least: Sequence[tuple[int, int]] = ()
        """What every request so far has asked for at least."""
        self._parked: set[int] = set()
        """The nodes that are left out because they lack even that."""

    def fill(self, site: Site, request: Request, count: int) -> list[int] | None:
        """The nodes of as many of the pods as fit. None if it gives no answer this time."""
        nodes = self._nodes
        if self._weights is not (weights := nodes.weights()):
            self._weights, self._seen, self._pause = weights, -1, _PAUSE
        self._gap += (min(nodes.shifts - self._asked_at, 4 * _WIDEST_GAP) - self._gap) / 8
        self._asked_at = nodes.shifts
        if self._gap > _WIDEST_GAP:
            return None
        if self._pause:
            self._pause -= 1
            return None
        self._follow(site, request)
        placed: list[int] = []
        misses = 0
        for _, column, room in reversed(self._line):
            most = count
            for row, amount in request:
                if room[row] < most * amount and (most := room[row] // amount) <= 0:
                    break
            else:
                placed += [-column] * most
                if not (count := count - most):
                    break
                continue
            if (misses := misses + 1) > _MOST_MISSES:
                self._pause = _PAUSE
                return None
        return placed

    def _follow(self, site: Site, request: Request) -> None:
        nodes, line, entries = self._nodes, self._line, self._entries
        stale = nodes.shifted_since(self._seen)
        self._seen = nodes.shifts
        if stale is None:
            self._start_over(site, request)
            return
        asked = dict(request)
        for row, least in self._least:
            if asked.get(row, 0) < least:
                self._least = [(row, min(least, asked[row])) for row, least in self._least if row in asked]
                stale |= self._parked
                self._parked = set()
                break
        emptiness, usable, costs = nodes.present_emptiness(), site.usable, site.cost
        for column in stale:
            if old := entries.pop(column, None):
                del line[-1 if line[-1] is old else bisect_left(line, old)]
            elif not usable[column]:
                continue
            room = nodes.physical[:, column].tolist()
            for row, least in self._least:
                if room[row] < least:
                    self._parked.add(column)
                    break
            else:
                entry = entries[column] = -(costs.item(column) + emptiness.item(column)), -column, room
                insort(line, entry)

    def _start_over(self, site: Site, request: Request) -> None:
        room, fitting = self._nodes.physical, site.usable.copy()
        for row, amount in request:
            fitting &= room[row] >= amount
        cost, columns = site.cost + self._nodes.present_emptiness(), fitting.nonzero()[0]
        columns = columns[cost.take(columns).argsort(kind="stable")[::-1]]
        rooms = zip(*room.take(columns, axis=1).tolist(), strict=True)
        self._line = list(zip((-cost.take(columns)).tolist(), (-columns).tolist(), rooms, strict=True))
        self._entries = dict(zip(columns.tolist(), self._line, strict=True))
        self._least, self._parked = request, set(np.flatnonzero(site.usable & ~fitting).tolist())
