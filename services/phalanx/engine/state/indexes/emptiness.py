"""How empty each node is: the free fractions of its resources, summed. Placement packs or spreads by it."""

from collections.abc import Sequence

import numpy as np

from phalanx.engine.state.journal import Reader
from phalanx.engine.state.nodes import Nodes
from phalanx.engine.state.room import Floats, Ints
from phalanx.model.pods.resources import PODS

_FEW_STALE = 16


class Emptiness:
    def __init__(self, nodes: Nodes) -> None:
        self._nodes = nodes
        self._outlines, self._rooms = Reader(nodes.outline_changes), Reader(nodes.room_changes)
        self._weights: Floats = np.zeros((0, 0))
        self._cells = self._weights.data
        """A view through which a single weight is quick to reach."""
        self._present: Floats = np.zeros(0)
        self._present_by: object = None

    def weights(self) -> Floats:
        """What one free unit adds to a node's emptiness. Of two equally empty nodes the larger is emptier."""
        nodes = self._nodes
        if self._outlines.is_behind or len(self._weights) != len(nodes.resources):
            self._outlines.take()
            size = np.maximum(nodes.allocatable, 1)
            self._weights = 1 / size + 1e-3 / size.max(axis=1, keepdims=True, initial=1)
            self._weights[nodes.resources[PODS]] *= 1e-3
            self._weights[list(set(nodes.resources.values()).difference(nodes.plain_rows().values()))] = 0
            self._weights[nodes.sharing.rows] = self._weights[nodes.sharing.row]
            self._cells = self._weights.data
        return self._weights

    def of(self, room: Ints, columns: Ints) -> Floats:
        if room is self._nodes.physical:
            return self.present().take(columns)
        weighed: Floats = np.add.reduce(room.take(columns, axis=1) * self.weights().take(columns, axis=1))
        return weighed

    def of_one(self, room: Sequence[int], column: int) -> float:
        """Row by row as NumPy adds them, so that both give the very same floats."""
        total, weights = 0.0, self._cells
        for row, amount in enumerate(room):
            total += amount * weights[row, column]
        return total

    def present(self) -> Floats:
        """Of every node, beside our active and leaving pods. Callers must not write to it."""
        room, weights, stale = self._nodes.physical, self.weights(), self._rooms.take()
        if stale is None or len(stale) > _FEW_STALE or self._present_by is not weights:
            self._present, self._present_by = np.add.reduce(room * weights), weights
        else:
            for column in stale:
                self._present[column] = self.of_one(room[:, column].tolist(), column)
        return self._present
