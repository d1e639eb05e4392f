"""Room: what nodes have, and how many pods of a shape it takes. No other module divides room by a request.

A room is a matrix with a row for each resource and a column for each node. One node's room is a list.

The row of GPUs has those that no pod has whole. Once the pool shares GPUs, each GPU of a node has a row too,
which is 0 less the fractions on it. So room adds up pod by pod, and a request's own rows bound its slots.
"""

from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from phalanx.model.pods.resources import WHOLE

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
Needs = tuple[tuple[int, int], ...]
"""What one pod requests: each resource's row, with the amount."""

MOST_SLOTS = 2**31


class Sharing:
    """Which rows the GPUs have."""

    __slots__ = ("row", "rows")

    def __init__(self) -> None:
        self.row = 0
        self.rows: list[int] = []
        """Of the single GPUs. There are none until the pool shares any."""

    def split(self, room: Ints) -> tuple[Ints, Ints]:
        """By node: how many GPUs have nothing on them; and by GPU and node, what is left of the others."""
        used = room[self.rows]
        is_shared = used < 0
        whole = np.maximum(room[self.row] // WHOLE - is_shared.sum(axis=0), 0)
        return whole, np.maximum(used + WHOLE, 0) * is_shared

    def free(self, room: Ints) -> Ints:
        whole, rests = self.split(room)
        free: Ints = whole * WHOLE + rests.sum(axis=0)
        return free


class GpuNeeds(tuple[tuple[int, int], ...]):
    """The needs of a pod that asks for GPUs, and has not been given any."""

    sharing: Sharing
    amount: int


def slots(room: Ints, needs: Needs) -> Ints:
    """How many such pods each node has room for."""
    count = None
    for row, amount in needs:
        fitting = room[row] if amount == 1 else room[row] // amount
        count = np.minimum(MOST_SLOTS if count is None else count, fitting)
    if type(needs) is GpuNeeds and needs.sharing.rows and count is not None:
        (whole, rests), amount = needs.sharing.split(room), needs.amount
        fitting = (
            whole * WHOLE // amount
            if amount >= WHOLE
            else whole * (WHOLE // amount) + (rests // amount).sum(axis=0)
        )
        count = np.minimum(count, fitting)
    if count is None:
        return np.full(room.shape[1], MOST_SLOTS)
    fitted: Ints = np.maximum(count, 0, out=count)
    return fitted


def slots_on(room: Sequence[int], needs: Needs, most: int = MOST_SLOTS) -> int:
    """The same for one node, up to `most`."""
    for row, amount in needs:
        if room[row] < most * amount and (most := room[row] // amount) <= 0:
            return 0
    if type(needs) is GpuNeeds and needs.sharing.rows:
        rests, amount = [room[row] + WHOLE for row in needs.sharing.rows if room[row] < 0], needs.amount
        whole = max(0, room[needs.sharing.row] // WHOLE - len(rests))
        fitting = whole * WHOLE // amount if amount >= WHOLE else whole * (WHOLE // amount)
        return min(most, fitting + sum(rest // amount for rest in rests if rest > 0))
    return most


def fill_in_turn(
    nodes: Iterable[tuple[object, int, Sequence[int]]], needs: Needs, count: int, most_misses: int
) -> list[int] | None:
    """The nodes of as many pods as fit, or None after too many with no slot. Not for `GpuNeeds`.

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


def slots_of_many(room: Ints, wanted: Ints, rows: Sequence[int], sharing: Sharing) -> Floats:
    """The same by node and shape. `wanted` has a column for each shape, and only these rows count."""
    # Amounts stay below 2**51, so these floats divide exactly, and the half keeps 0 / 0 away.
    has, each = np.maximum(room, 0) + 0.5, wanted.astype(np.float64)
    with np.errstate(divide="ignore"):
        fitting: Floats = np.minimum(has[rows[0], :, None] / each[rows[0]], MOST_SLOTS)
        for row in rows[1:]:
            np.minimum(fitting, has[row, :, None] / each[row], out=fitting)
    np.floor(fitting, out=fitting)
    if sharing.rows and (asking := wanted[sharing.row].nonzero()[0]).size:
        (whole, rests), amounts = sharing.split(room), wanted[sharing.row, asking]
        of_wholes = np.where(
            amounts < WHOLE, np.outer(whole, WHOLE // amounts), whole[:, None] * WHOLE // amounts
        )
        of_rests = (rests[rests.any(axis=1), :, None] // amounts).sum(axis=0)
        fitting[:, asking] = np.minimum(fitting[:, asking], of_wholes + of_rests)
    return fitting


def with_a_slot(room: Ints, needs: Needs, among: Mask) -> Mask:
    """Which of these nodes have room for one such pod."""
    fitting = among.copy()
    for row, amount in needs:
        fitting &= room[row] >= amount
    if type(needs) is GpuNeeds and needs.sharing.rows:
        columns = fitting.nonzero()[0]
        whole, rests = needs.sharing.split(room.take(columns, axis=1))
        fitting[columns] = np.maximum(whole * WHOLE, rests.max(axis=0)) >= needs.amount
    return fitting


def charge(room: Ints, needs: Needs, nodes: Iterable[int], sign: int = 1) -> None:
    """Take one pod's needs from each of these nodes, or with a sign of -1 give back a placed pod's."""
    cells = room.data
    for node in nodes:
        if type(needs) is GpuNeeds and needs.amount < WHOLE and sign > 0:
            charge_on(left := room[:, node].tolist(), needs, 1)
            room[:, node] = left
            continue
        for row, amount in needs:
            cells[row, node] -= sign * amount


def charge_on(room: list[int], needs: Needs, count: int) -> None:
    """The same for so many pods on one node. A fraction goes to the fullest GPU that holds it."""
    for row, amount in needs:
        room[row] -= count * amount
    if type(needs) is GpuNeeds and (amount := needs.amount) < WHOLE:
        for _ in range(count):
            if holding := [row for row in needs.sharing.rows if room[row] + WHOLE >= amount]:
                room[min(holding, key=room.__getitem__)] -= amount
                room[needs.sharing.row] += amount
