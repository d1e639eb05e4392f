"""Nodes of a node set that are alike in size, room and cost. Ties go to the first, so later ones can wait."""

from collections.abc import Iterator

import numpy as np

from phalanx.engine.state.indexes.free_slots import first_alike
from phalanx.engine.state.journal import Reader
from phalanx.engine.state.node_sets import NodeSet
from phalanx.engine.state.nodes import Nodes
from phalanx.engine.state.room import Mask

_IN_FRONT = 32
_REQUESTS_PER_SORTING = 16
"""Sorting the nodes costs about as much as it saves so many requests."""


class Lookalikes:
    """Of the room beside active and leaving pods. A node whose room changes is like no other."""

    def __init__(self, nodes: Nodes) -> None:
        self._nodes = nodes
        self._rooms, self._outlines = Reader(nodes.room_changes), Reader(nodes.outline_changes)
        self._front: Mask | None = None
        self._behind: dict[int, Iterator[int]] = {}
        """By node: its lookalikes that are not in front."""
        self._changes = self._unserved = 0

    def worth_a_look(self, node_set: NodeSet, count: int) -> Mask:
        """Usable nodes, among which are the best for so many pods."""
        if not count <= _IN_FRONT < self._nodes.width:
            return node_set.usable
        self._follow()
        if self._front is not None:
            return self._front
        self._unserved += 1
        return node_set.usable if self._unserved < _REQUESTS_PER_SORTING else self._sort(node_set)

    def _follow(self) -> None:
        stale, outlines, front = self._rooms.take(), self._outlines.take(), self._front
        if stale is None or outlines != () or front is None or self._changes > self._nodes.width:
            self._front = None
            return
        self._changes += len(stale)
        for column in stale:
            if behind := self._behind.pop(column, None):
                front[column] = front[next((each for each in behind if not front[each]), column)] = True

    def _sort(self, node_set: NodeSet) -> Mask:
        nodes, columns = self._nodes, node_set.usable.nonzero()[0]
        firsts = first_alike(
            np.vstack([nodes.allocatable, nodes.physical, node_set.cost.view(np.int64)]).take(columns, axis=1)
        )
        self._front, self._behind = node_set.usable.copy(), {}
        self._changes = self._unserved = 0
        for first in np.flatnonzero(np.bincount(firsts) > _IN_FRONT):
            lookalikes = columns[firsts == first]
            self._front[lookalikes[_IN_FRONT:]] = False
            self._behind |= dict.fromkeys(lookalikes.tolist(), iter(lookalikes[_IN_FRONT:].tolist()))
        return self._front
