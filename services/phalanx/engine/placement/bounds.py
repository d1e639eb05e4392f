"""An upper bound on how many pods fit in a room, which many shapes share."""

import numpy as np

from phalanx.engine.state.room import Ints, Mask, Needs, slots
from phalanx.engine.state.shapes import Shape
from phalanx.engine.state.state import State


class SlotBound:
    """`room`, and on any `spare` nodes the larger `stretched` room. Valid while both stay as they are."""

    def __init__(self, state: State, room: Ints, spare: int = 0, stretched: Ints | None = None) -> None:
        self._state = state
        self._spare = spare
        self._rooms = room if stretched is None else np.hstack([room, stretched])
        self._by_bottleneck: dict[tuple[str, Needs], int] = {}

    def is_short_of(self, shape: Shape, count: int) -> bool:
        """By one resource alone. No more pods fit than that allows, and many shapes share the answer."""
        key = shape.node_set_key, shape.bottleneck
        most = self._by_bottleneck.get(key)
        if most is None:
            most = self._by_bottleneck[key] = self._most(shape.bottleneck, self._state.node_set(shape).usable)
        return most < count

    def _most(self, needs: Needs, usable: Mask) -> int:
        fitting = slots(self._rooms, needs)
        within = fitting[: len(usable)]
        most = int(within.dot(usable))
        if self._spare:
            gains = (fitting[len(usable) :] - within) * usable
            gains.sort()
            most += int(gains[-self._spare :].sum())
        return most
