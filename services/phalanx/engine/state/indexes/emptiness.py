"""How empty each node is: the free fractions of its resources, summed. Placement packs or spreads by it."""

from collections.abc import Sequence

import numpy as np

from phalanx.engine.state.journal import Reader
from phalanx.engine.state.nodes import Nodes
from phalanx.engine.state.room import Floats, Ints
from phalanx.model.resources import PODS

_FEW_STALE = 16


class Emptiness:
    def __init__(self, nodes: Nodes) -> None:
        self._nodes = nodes
        self._outlines, self._rooms = Reader(nodes.outline_changes), Reader(nodes.room_changes)
        self._weights: Floats = np.zeros((0, 0))
        self._present: Floats = np.zeros(0)
        self._present_by: object = None

    def weights(self) -> Floats:
        """What one free unit adds to a node's emptiness. Of two equally empty nodes the larger is emptier."""
        nodes = self._nodes
        if self._outlines.take() != () or len(self._weights) != len(nodes.resources):
            size = np.maximum(nodes.allocatable, 1)
            self._weights = 1 / size + 1e-3 / size.max(axis=1, keepdims=True, initial=1)
            self._weights[nodes.resources[PODS]] *= 1e-3
        return self._weights

    def of(self, room: Ints, columns: Ints) -> Floats:
        if room is self._nodes.physical:
            return self.present().take(columns)
        weighed: Floats = np.add.reduce(room.take(columns, axis=1) * self.weights().take(columns, axis=1))
        return weighed

    def of_one(self, room: Sequence[int], column: int) -> float:
        """Row by row as NumPy adds them, so that both give the very same floats."""
        total = 0.0
        for amount, weight in zip(room, self._weights[:, column].tolist(), strict=True):
            total += amount * weight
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
