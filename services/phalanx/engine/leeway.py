"""The room that a head can do without, and upper bounds that spare hopeless units a placement."""

import numpy as np

from phalanx.engine.demand import Ask, Kind
from phalanx.engine.nodes import Ints, Mask, Request, charge, slots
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


def most_spare(state: State, ask: Ask, promised: Ints, kind: Kind, count: int, room: Ints) -> Ints:
    """The head gives up the slots that it does not need where that makes most room for this kind."""
    head = ask.parts[0][0]
    kept = capacity(state, head, promised, None)
    spare = int(kept.sum()) - ask.size
    size = np.zeros((room.shape[0], 1), np.int64)
    charge(size, head.request, (0,), -1)

    def beside(head_slots: Ints) -> Ints:
        return np.minimum(room, promised - size * head_slots)

    while spare and (has := capacity(state, kind, beside(kept), None)).sum() < count:
        one_more = promised.copy()
        for row, amount in kind.request:
            one_more[row] -= amount * (has + 1)
        loss = np.maximum(kept - slots(one_more, head.request), 0)
        gain = np.minimum(capacity(state, kind, beside(kept - loss), None) - has, count - has.sum())
        worth = np.where((loss > 0) & (loss <= spare), gain / np.maximum(loss, 1), 0)
        if worth.max() <= 0:
            break
        best = (worth == worth.max()).nonzero()[0]
        best = best[loss[best].cumsum() <= spare]
        spare -= int(loss[best].sum())
        kept[best] -= loss[best]
    return beside(kept)


def _beside(request: Request, kept: Ints, promised: Ints, room: Ints) -> Ints:
    """The part of the room that leaves so many of the head's slots on each node."""
    left, keeps = room.copy(), kept > 0
    for row, amount in request:
        np.minimum(room[row], promised[row] - amount * kept, out=left[row], where=keeps)
    return left
