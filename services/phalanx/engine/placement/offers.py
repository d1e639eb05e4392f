"""What the nodes offer one shape, in a room that changes a node at a time."""

import numpy as np

from phalanx.engine.placement.packing import costs, costs_are_apart
from phalanx.engine.state.room import Floats, Ints, Mask, slots_on, with_a_slot
from phalanx.engine.state.shapes import Shape
from phalanx.engine.state.state import State


class Offers:
    def __init__(self, state: State, shape: Shape, room: Ints, allowed: Mask) -> None:
        self._state = state
        self._shape = shape
        self._room = room
        self._allowed = allowed
        self._slots = with_a_slot(room, shape.needs, allowed)
        self._costs: Floats | None = None
        self._stale_slots: set[int] = set()
        self._stale_costs: set[int] = set()

    def outdate(self, node: int) -> None:
        self._stale_slots.add(node)
        self._stale_costs.add(node)

    def with_a_slot(self) -> Mask:
        while self._stale_slots:
            node = self._stale_slots.pop()
            fits = slots_on(self._room[:, node].tolist(), self._shape.needs, 1) > 0
            self._slots[node] = fits and self._allowed[node]
        return self._slots

    def best(self, among: Mask) -> int | None:
        node = int(np.where(among, self._current_costs(), np.inf).argmin())
        return node if among[node] else None

    def cheapest(self, among: Mask, most: int) -> list[int]:
        columns = among.nonzero()[0]
        best: list[int] = columns[self._current_costs()[columns].argsort(kind="stable")[:most]].tolist()
        return best

    def _current_costs(self) -> Floats:
        state, shape, room, stale = self._state, self._shape, self._room, self._stale_costs
        if self._costs is None or (stale and not costs_are_apart(state, shape)):
            self._costs = costs(state, shape, room, np.arange(room.shape[1]))
        elif stale:
            # NumPy adds up a lone column in another order, which could round otherwise.
            columns = np.array([*stale, min(stale)])
            self._costs[columns] = costs(state, shape, room, columns)
        stale.clear()
        return self._costs
