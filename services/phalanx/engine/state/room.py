"""Room: what nodes have, and how many pods of a shape it takes. No other module divides room by a request.

A room is a matrix with a row for each resource and a column for each node. One node's room is a list.
"""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
Needs = tuple[tuple[int, int], ...]
"""What one pod requests: each resource's row, with the amount."""

MOST_SLOTS = 2**31


def slots(room: Ints, needs: Needs) -> Ints:
    """How many such pods each node has room for."""
    count = None
    for row, amount in needs:
        fitting = room[row] if amount == 1 else room[row] // amount
        count = np.minimum(MOST_SLOTS if count is None else count, fitting)
    if count is None:
        return np.full(room.shape[1], MOST_SLOTS)
    fitted: Ints = np.maximum(count, 0, out=count)
    return fitted


def slots_on(room: Sequence[int], needs: Needs, most: int = MOST_SLOTS) -> int:
    """The same for one node, up to `most`."""
    for row, amount in needs:
        if room[row] < most * amount and (most := room[row] // amount) <= 0:
            return 0
    return most


def fill_in_turn(
    nodes: Iterable[tuple[object, int, Sequence[int]]], needs: Needs, count: int, most_misses: int
) -> list[int] | None:
    """The nodes of as many pods as fit, or None after too many with no slot.

    Each node is anything, its column negated, and its room. This loop is the hottest of a start.
    """
    placed: list[int] = []
    for _, column, room in nodes:
        most = count
        for row, amount in needs:
            if room[row] < most * amount and (most := room[row] // amount) <= 0:
                if (most_misses := most_misses - 1) < 0:
                    return None
                break
        else:
            placed += [-column] * most
            if not (count := count - most):
                break
    return placed


def slots_of_many(room: Ints, wanted: Ints, rows: Sequence[int]) -> Floats:
    """The same by node and shape. `wanted` has a column for each shape, and only these rows count."""
    # Amounts stay below 2**51, so these floats divide exactly, and the half keeps 0 / 0 away.
    has, each = np.maximum(room, 0) + 0.5, wanted.astype(np.float64)
    with np.errstate(divide="ignore"):
        fitting: Floats = np.minimum(has[rows[0], :, None] / each[rows[0]], MOST_SLOTS)
        for row in rows[1:]:
            np.minimum(fitting, has[row, :, None] / each[row], out=fitting)
    return np.floor(fitting, out=fitting)


def with_a_slot(room: Ints, needs: Needs, among: Mask) -> Mask:
    """Which of these nodes have room for one such pod."""
    fitting = among.copy()
    for row, amount in needs:
        fitting &= room[row] >= amount
    return fitting


def charge(room: Ints, needs: Needs, nodes: Iterable[int], sign: int = 1) -> None:
    """Take one pod's needs from each of these nodes, or with a sign of -1 give them back."""
    cells = room.data
    for node in nodes:
        for row, amount in needs:
            cells[row, node] -= sign * amount


def charge_on(room: list[int], needs: Needs, count: int) -> None:
    """The same for so many pods on one node."""
    for row, amount in needs:
        room[row] -= count * amount
