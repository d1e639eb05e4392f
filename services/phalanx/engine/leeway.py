"""An upper bound on the pods that could run past a head's time, which spares hopeless units a placement."""

import numpy as np

from phalanx.engine.demand import Ask, Kind
from phalanx.engine.nodes import Ints, Request, slots
from phalanx.engine.packing import capacity
from phalanx.engine.state import State


class Leeway:
    """Of `room`, for a head that will find `promised`. Valid while both stay as they are.

    The head can give up only the slots that it has to spare, so on no more nodes than that, and no more
    than that on any node.
    """

    def __init__(self, state: State, head: Ask, promised: Ints, room: Ints) -> None:
        self._state = state
        kind, count = head.parts[-1]
        kept = capacity(state, kind, promised, None)
        self._spare = int(kept.sum()) - count
        self._rooms = _beside(kind.request, kept, promised, room)
        """With all its slots kept, and next to that, if it has any to spare, without those on each node."""
        if self._spare > 0:
            self._rooms = np.hstack([self._rooms, _beside(kind.request, kept - self._spare, promised, room)])

    def most(self, kind: Kind) -> int:
        if self._spare < 0:
            return 0
        usable, fitting = self._state.site(kind).usable, slots(self._rooms, kind.request)
        harmless = fitting[: len(usable)]
        most = int(harmless.dot(usable))
        if self._spare:
            gains = (fitting[len(usable) :] - harmless) * usable
            gains.sort()
            most += int(gains[-self._spare :].sum())
        return most


def _beside(request: Request, kept: Ints, promised: Ints, room: Ints) -> Ints:
    """The part of the room that leaves so many of the head's slots on each node."""
    left, keeps = room.copy(), kept > 0
    for row, amount in request:
        np.minimum(room[row], promised[row] - amount * kept, out=left[row], where=keeps)
    return left
