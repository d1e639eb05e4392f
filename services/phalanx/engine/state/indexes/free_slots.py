"""How many pods of each shape the free room holds, kept current by looking only at the nodes that changed."""

import numpy as np

from phalanx.engine.state.journal import Reader
from phalanx.engine.state.node_sets import NodeSets
from phalanx.engine.state.nodes import Nodes
from phalanx.engine.state.room import Floats, Ints, Mask, slots, slots_of_many
from phalanx.engine.state.shapes import Shape

_MOST_SHAPES = 500
_MOST_CELLS = 2_000_000
_MOST_GROUPINGS = 32


class FreeSlots:
    """Exact for a pod that only needs room, and an upper bound for any other."""

    _counts: Ints
    _requests: Ints
    """By resource and shape."""
    _node_set_of: Ints
    """By shape: a number that shapes with the same node_set share."""
    _usable: Mask
    """By node and shape."""
    _spans: tuple[Floats, Floats] | None
    """By resource: the least and the most that any shape requests."""
    _alike: dict[tuple[int, ...], Ints]
    _seen: Ints
    """The free room on which the counts rest."""

    def __init__(self, nodes: Nodes, node_sets: NodeSets) -> None:
        self._nodes = nodes
        self._node_sets = node_sets
        self.era = 0
        """Rises when the shapes are numbered anew."""
        self._rooms, self._outlines = Reader(nodes.room_changes), Reader(nodes.outline_changes)
        self._reset()

    def of(self, shape: Shape) -> int:
        number = self._numbers.get(shape)
        if number is None or self._rooms.is_behind:
            number = self.number(shape)
            self._follow()
        return self._counts.item(number)

    def known(self, shape: Shape) -> int | None:
        """An upper bound, if one is at hand without any work."""
        number = self._numbers.get(shape)
        return None if number is None or self._nodes.gains != self._gains else self._counts.item(number)

    def counts(self) -> Ints:
        """By the shapes' numbers."""
        self._follow()
        return self._counts

    def gains(self, columns: Ints, before: Ints, after: Ints, numbers: Ints) -> tuple[Floats, Ints]:
        """By node and group of shapes: how many more pods fit after than before. And each shape's group.

        Kinds that differ only in resources that limit none of them in these rooms are counted once.
        """
        room = np.concatenate([after, before], axis=1)
        if self._spans is None:
            known = self._requests[:, : len(self._shapes)].astype(np.float64)
            self._spans = known.min(axis=1, keepdims=True), known.max(axis=1, keepdims=True)
        rows = _limiting(np.maximum(room, 0) + 0.5, *self._spans)
        if (sharing := self._nodes.sharing).rows:
            rows = tuple(sorted({*rows, sharing.row}))
        numbers, groups = distinct(self._stand_ins(rows).take(numbers))
        fitting = slots_of_many(room, self._requests.take(numbers, axis=1), rows, sharing)
        gained: Floats = fitting[: len(columns)] - fitting[len(columns) :]
        gained *= self._usable.take(columns, axis=0).take(numbers, axis=1)
        return gained, groups

    def tidy(self, buckets: int) -> None:
        """Forget all shapes once most are of jobs that have left. Numbers stay valid between two calls."""
        if len(self._shapes) > _MOST_SHAPES + 4 * buckets:
            self._reset()

    def number(self, shape: Shape) -> int:
        number = self._numbers.get(shape)
        if number is None:
            self._follow()
            number = self._numbers[shape] = len(self._shapes)
            self._shapes.append(shape)
            if number == len(self._counts):
                self._counts = np.pad(self._counts, (0, number + 1))
                self._node_set_of = np.pad(self._node_set_of, (0, number + 1))
                self._requests = np.pad(self._requests, ((0, 0), (0, number + 1)))
                self._usable = np.pad(self._usable, ((0, 0), (0, number + 1)))
            self._node_set_of[number] = self._node_set_numbers.setdefault(shape.node_set_key, number)
            self._count(number, shape)
        return number

    def _stand_ins(self, rows: tuple[int, ...]) -> Ints:
        """For each shape, the first with the same node_set and the same requests of these resources."""
        if rows not in self._alike:
            if len(self._alike) == _MOST_GROUPINGS:
                self._alike.clear()
            matrix = np.vstack([self._requests[list(rows)], self._node_set_of])[:, : len(self._shapes)]
            self._alike[rows] = first_alike(matrix)
        return self._alike[rows]

    def _reset(self) -> None:
        self.era += 1
        self._numbers: dict[Shape, int] = {}
        self._shapes: list[Shape] = []
        self._node_set_numbers: dict[str, int] = {}
        self._counts, self._node_set_of = np.zeros(0, np.int64), np.zeros(0, np.int64)
        self._start_over()

    def _start_over(self) -> None:
        nodes = self._nodes
        self._seen = nodes.free().copy()
        self._requests = np.zeros((self._seen.shape[0], len(self._counts)), np.int64)
        self._usable = np.zeros((nodes.width, len(self._counts)), np.bool_)
        self._gains = nodes.gains
        for number, shape in enumerate(self._shapes):
            self._count(number, shape)

    def _count(self, number: int, shape: Shape) -> None:
        self._spans, self._alike = None, {}
        usable = self._usable[:, number] = self._node_sets.of(shape.node_set_key, shape.node_filter).usable
        for row, amount in shape.needs:
            self._requests[row, number] = amount
        self._counts[number] = slots(self._seen, shape.needs).dot(usable)

    def _follow(self) -> None:
        nodes, touched = self._nodes, self._rooms.take()
        if self._outlines.take() != () or touched is None or len(touched) * len(self._counts) > _MOST_CELLS:
            self._start_over()
        elif touched and len(self._shapes) < 4:
            self._seen = nodes.free().copy()
            for number, shape in enumerate(self._shapes):
                self._counts[number] = slots(self._seen, shape.needs).dot(self._usable[:, number])
        elif touched:
            columns = np.fromiter(touched, np.int64, len(touched))
            now = nodes.free().take(columns, axis=1)
            gains, groups = self.gains(
                columns, self._seen.take(columns, axis=1), now, np.arange(len(self._shapes))
            )
            self._counts[: len(self._shapes)] += gains.sum(axis=0).astype(np.int64).take(groups)
            self._seen[:, columns] = now
        self._gains = nodes.gains


def distinct(numbers: Ints) -> tuple[Ints, Ints]:
    """Like `np.unique` with its inverse, for small numbers and without sorting."""
    occurs = np.bincount(numbers.ravel()) > 0
    return occurs.nonzero()[0], (occurs.cumsum() - 1).take(numbers)


@np.errstate(divide="ignore")
def _limiting(room: Floats, least: Floats, most: Floats) -> tuple[int, ...]:
    """The tightest resource, and those that somewhere may allow some shape fewer pods than that does."""
    at_best = room / least
    tightest = at_best.sum(axis=1).argmin()
    limits = (room / most < np.floor(at_best[tightest])).any(axis=1)
    limits[tightest] = True
    return tuple(limits.nonzero()[0].tolist())


def first_alike(matrix: Ints) -> Ints:
    """For each column, the first that equals it."""
    order = np.lexsort(matrix)
    ordered, is_first = matrix.take(order, axis=1), np.ones(len(order), np.bool_)
    is_first[1:] = (ordered[:, 1:] != ordered[:, :-1]).any(axis=0)
    firsts = np.empty_like(order)
    firsts[order] = order[is_first].take(is_first.cumsum() - 1)
    return firsts
