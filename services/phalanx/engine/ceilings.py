"""How many pods of each kind the free room holds, kept current by looking only at the nodes that changed."""

import numpy as np

from phalanx.engine.demand import Kind
from phalanx.engine.nodes import MOST_SLOTS, Floats, Ints, Mask, Nodes, slots
from phalanx.engine.sites import Sites

_MOST_KINDS = 500
_MOST_CELLS = 2_000_000
_MOST_GROUPINGS = 32


class Ceilings:
    """Exact for a pod that only needs room, and an upper bound for any other."""

    _counts: Ints
    _requests: Ints
    """By resource and kind."""
    _site_of: Ints
    """By kind: a number that kinds with the same site share."""
    _usable: Mask
    """By node and kind."""
    _spans: tuple[Floats, Floats] | None
    """By resource: the least and the most that any kind requests."""
    _alike: dict[tuple[int, ...], Ints]
    _seen: Ints
    """The free room on which the counts rest."""

    def __init__(self, nodes: Nodes, sites: Sites) -> None:
        self._nodes = nodes
        self._sites = sites
        self.era = 0
        """Rises when the kinds are numbered anew."""
        self._reset()

    def of(self, kind: Kind) -> int:
        number = self._numbers.get(kind)
        if number is None or self._nodes.touched:
            number = self.number(kind)
            self._follow()
        return self._counts.item(number)

    def known(self, kind: Kind) -> int | None:
        """An upper bound, if one is at hand without any work."""
        number = self._numbers.get(kind)
        return None if number is None or self._nodes.freed else self._counts.item(number)

    def counts(self) -> Ints:
        """By the kinds' numbers."""
        self._follow()
        return self._counts

    def gains(self, columns: Ints, before: Ints, after: Ints, numbers: Ints) -> tuple[Floats, Ints]:
        """By node and group of kinds: how many more pods fit after than before. And each kind's group.

        Kinds that differ only in resources that limit none of them in these rooms are counted once.
        """
        # Amounts stay below 2**51, so these floats divide exactly, and the half keeps 0 / 0 away.
        room = np.maximum(np.concatenate([after, before], axis=1), 0) + 0.5
        if self._spans is None:
            known = self._requests[:, : len(self._kinds)].astype(np.float64)
            self._spans = known.min(axis=1, keepdims=True), known.max(axis=1, keepdims=True)
        with np.errstate(divide="ignore"):
            rows = _limiting(room, *self._spans)
            numbers, groups = distinct(self._stand_ins(rows).take(numbers))
            wanted = self._requests.take(numbers, axis=1).astype(np.float64)
            fitting = np.minimum(room[rows[0], :, None] / wanted[rows[0]], MOST_SLOTS)
            for row in rows[1:]:
                np.minimum(fitting, room[row, :, None] / wanted[row], out=fitting)
        np.floor(fitting, out=fitting)
        gained: Floats = fitting[: len(columns)] - fitting[len(columns) :]
        gained *= self._usable.take(columns, axis=0).take(numbers, axis=1)
        return gained, groups

    def tidy(self, buckets: int) -> None:
        """Forget all kinds once most are of jobs that have left. Numbers stay valid between two calls."""
        if len(self._kinds) > _MOST_KINDS + 4 * buckets:
            self._reset()

    def number(self, kind: Kind) -> int:
        number = self._numbers.get(kind)
        if number is None:
            self._follow()
            number = self._numbers[kind] = len(self._kinds)
            self._kinds.append(kind)
            if number == len(self._counts):
                self._counts = np.pad(self._counts, (0, number + 1))
                self._site_of = np.pad(self._site_of, (0, number + 1))
                self._requests = np.pad(self._requests, ((0, 0), (0, number + 1)))
                self._usable = np.pad(self._usable, ((0, 0), (0, number + 1)))
            self._site_of[number] = self._site_numbers.setdefault(kind.site_key, number)
            self._count(number, kind)
        return number

    def _stand_ins(self, rows: tuple[int, ...]) -> Ints:
        """For each kind, the first with the same site and the same requests of these resources."""
        if rows not in self._alike:
            if len(self._alike) == _MOST_GROUPINGS:
                self._alike.clear()
            matrix = np.vstack([self._requests[list(rows)], self._site_of])[:, : len(self._kinds)]
            self._alike[rows] = _first_alike(matrix)
        return self._alike[rows]

    def _reset(self) -> None:
        self.era += 1
        self._numbers: dict[Kind, int] = {}
        self._kinds: list[Kind] = []
        self._site_numbers: dict[str, int] = {}
        self._counts, self._site_of = np.zeros(0, np.int64), np.zeros(0, np.int64)
        self._start_over()

    def _start_over(self) -> None:
        nodes = self._nodes
        self._seen = nodes.free().copy()
        self._outlines = nodes.era, len(nodes.changed)
        self._requests = np.zeros((self._seen.shape[0], len(self._counts)), np.int64)
        self._usable = np.zeros((nodes.width, len(self._counts)), np.bool_)
        nodes.touched.clear()
        nodes.freed = False
        for number, kind in enumerate(self._kinds):
            self._count(number, kind)

    def _count(self, number: int, kind: Kind) -> None:
        self._spans, self._alike = None, {}
        usable = self._usable[:, number] = self._sites.of(kind.site_key, kind.shape).usable
        for row, amount in kind.request:
            self._requests[row, number] = amount
        self._counts[number] = slots(self._seen, kind.request).dot(usable)

    def _follow(self) -> None:
        nodes = self._nodes
        if self._seen.shape != nodes.physical.shape or self._outlines != (nodes.era, len(nodes.changed)):
            self._start_over()
        elif len(self._kinds) < 4 and nodes.touched:
            self._seen = nodes.free().copy()
            for number, kind in enumerate(self._kinds):
                self._counts[number] = slots(self._seen, kind.request).dot(self._usable[:, number])
        elif len(nodes.touched) * len(self._counts) > _MOST_CELLS:
            self._start_over()
        elif nodes.touched:
            columns = np.fromiter(nodes.touched, np.int64, len(nodes.touched))
            now = nodes.free().take(columns, axis=1)
            gains, groups = self.gains(
                columns, self._seen.take(columns, axis=1), now, np.arange(len(self._kinds))
            )
            self._counts[: len(self._kinds)] += gains.sum(axis=0).astype(np.int64).take(groups)
            self._seen[:, columns] = now
        nodes.touched.clear()
        nodes.freed = False


def distinct(numbers: Ints) -> tuple[Ints, Ints]:
    """Like `np.unique` with its inverse, for small numbers and without sorting."""
    occurs = np.bincount(numbers.ravel()) > 0
    return occurs.nonzero()[0], (occurs.cumsum() - 1).take(numbers)


def _limiting(room: Floats, least: Floats, most: Floats) -> tuple[int, ...]:
    """The tightest resource, and those that somewhere may allow some kind fewer pods than that does."""
    at_best = room / least
    tightest = at_best.sum(axis=1).argmin()
    limits = (room / most < np.floor(at_best[tightest])).any(axis=1)
    limits[tightest] = True
    return tuple(limits.nonzero()[0].tolist())


def _first_alike(matrix: Ints) -> Ints:
    """For each column, the first that equals it."""
    order = np.lexsort(matrix)
    ordered, is_first = matrix.take(order, axis=1), np.ones(len(order), np.bool_)
    is_first[1:] = (ordered[:, 1:] != ordered[:, :-1]).any(axis=0)
    firsts = np.empty_like(order)
    firsts[order] = order[is_first].take(is_first.cumsum() - 1)
    return firsts
