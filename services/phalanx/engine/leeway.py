"""Upper bounds on the pods that fit in a room, which spare hopeless units a placement or a search."""

import numpy as np

from phalanx.engine.demand import Ask, Kind
from phalanx.engine.nodes import Ints, Mask, Request, slots
from phalanx.engine.packing import capacity
from phalanx.engine.state import State


class Leeway:
    """`room`, and on any `spare` nodes the larger `stretched` room. Valid while both stay as they are."""

    def __init__(self, state: State, room: Ints, spare: int = 0, stretched: Ints | None = None) -> None:
        self._state = state
        self._spare = spare
        self._rooms = room if stretched is None else np.hstack([room, stretched])
        self._by_bottleneck: dict[tuple[str, Request], int] = {}

    def is_short_of(self, kind: Kind, count: int) -> bool:
        """By one resource alone. No more pods fit than that allows, and many kinds share the answer."""
        key = kind.site_key, kind.bottleneck
        most = self._by_bottleneck.get(key)
        if most is None:
            most = self._by_bottleneck[key] = self._most(kind.bottleneck, self._state.site(kind).usable)
        return most < count

    def _most(self, request: Request, usable: Mask) -> int:
        fitting = slots(self._rooms, request)
        within = fitting[: len(usable)]
        most = int(within.dot(usable))
        if self._spare:
            gains = (fitting[len(usable) :] - within) * usable
            gains.sort()
            most += int(gains[-self._spare :].sum())
        return most


def leeway_beside(state: State, head: Ask, promised: Ints, room: Ints) -> Leeway:
    """The part of the room in which pods could run past the time at which a head will find `promised`.

    The head can give up only the slots that it has to spare: on no more nodes than that, and no more than
    that on any node.
    """
    kind, count = head.parts[-1]
    kept = capacity(state, kind, promised, None)
    spare = int(kept.sum()) - count
    if spare < 0:
        return Leeway(state, np.zeros_like(room))
    stretched = _beside(kind.request, kept - spare, promised, room) if spare else None
    return Leeway(state, _beside(kind.request, kept, promised, room), spare, stretched)


def _beside(request: Request, kept: Ints, promised: Ints, room: Ints) -> Ints:
    """The part of the room that leaves so many of the head's slots on each node."""
    left, keeps = room.copy(), kept > 0
    for row, amount in request:
        np.minimum(room[row], promised[row] - amount * kept, out=left[row], where=keeps)
    return left
