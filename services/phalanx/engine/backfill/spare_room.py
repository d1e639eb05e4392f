"""The room that a head can do without, and upper bounds that spare hopeless units a placement."""

import numpy as np

from phalanx.engine.placement.bounds import SlotBound
from phalanx.engine.placement.packing import capacity
from phalanx.engine.state.demand import Ask
from phalanx.engine.state.nodes import Nodes
from phalanx.engine.state.room import Ints, Needs, charge, slots
from phalanx.engine.state.shapes import Shape
from phalanx.engine.state.state import State
from phalanx.model.pods.resources import WHOLE


def bound_beside(state: State, head: Ask, promised: Ints, room: Ints) -> SlotBound:
    """The part of the room in which pods could run past the time at which a head will find `promised`.

    The head can give up only the slots that it has to spare: on no more nodes than that, and no more than
    that on any node.
    """
    shape, count = head.parts[-1]
    kept = capacity(state, shape, promised, None)
    spare = int(kept.sum()) - count
    if spare < 0:
        return SlotBound(state, np.zeros_like(room))
    stretched = _beside(shape.needs, kept - spare, promised, room) if spare else None
    return SlotBound(state, _beside(shape.needs, kept, promised, room), spare, stretched)


def most_spare(state: State, ask: Ask, promised: Ints, shape: Shape, count: int, room: Ints) -> Ints:
    """The head gives up the slots that it does not need where that makes most room for this shape."""
    head = ask.parts[0].shape
    kept = capacity(state, head, promised, None)
    spare = int(kept.sum()) - ask.size
    size = np.zeros((room.shape[0], 1), np.int64)
    charge(size, head.needs, (0,), -1)

    def beside(head_slots: Ints) -> Ints:
        return np.minimum(room, promised - size * head_slots)

    while spare and (has := capacity(state, shape, beside(kept), None)).sum() < count:
        one_more = promised.copy()
        for row, amount in shape.needs:
            one_more[row] -= amount * (has + 1)
        loss = np.maximum(kept - slots(one_more, head.needs), 0)
        gain = np.minimum(capacity(state, shape, beside(kept - loss), None) - has, count - has.sum())
        worth = np.where((loss > 0) & (loss <= spare), gain / np.maximum(loss, 1), 0)
        if worth.max() <= 0:
            break
        best = (worth == worth.max()).nonzero()[0]
        best = best[loss[best].cumsum() <= spare]
        spare -= int(loss[best].sum())
        kept[best] -= loss[best]
    return beside(kept)


def is_overdrawn(nodes: Nodes, left: Ints, footprint: Ints) -> bool:
    """Whether the room that is left beside a head lacks anything that its footprint takes."""
    lacking, sharing = left < 0, nodes.sharing
    if sharing.rows:
        lacking[sharing.rows] = left[sharing.rows] < -WHOLE
        too_few = left[sharing.row] // WHOLE < (left[sharing.rows] < 0).sum(axis=0)
        if (too_few & footprint[[sharing.row, *sharing.rows]].any(axis=0)).any():
            return True
    return bool((lacking & (footprint > 0)).any())


def _beside(needs: Needs, kept: Ints, promised: Ints, room: Ints) -> Ints:
    """The part of the room that leaves so many of the head's slots on each node."""
    left, keeps = room.copy(), kept > 0
    for row, amount in needs:
        np.minimum(room[row], promised[row] - amount * kept, out=left[row], where=keeps)
    return left
