"""The pool's nodes, as matrices with a row per resource and a column per node."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping

import numpy as np
from numpy.typing import NDArray

from phalanx.model.cluster import Node
from phalanx.model.resources import MAX_AMOUNT, PODS, Amounts

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
Request = tuple[tuple[int, int], ...]
"""Amounts by the resource's row in the matrices."""

MOST_SLOTS = 2**31
_LONGEST_LOG = 100_000
_FEW_STALE = 16
_SHIFTS_KEPT = 2000


def slots(room: Ints, request: Request) -> Ints:
    """How many pods of this request each node has room for."""
    count = None
    for row, amount in request:
        fitting = room[row] if amount == 1 else room[row] // amount
        count = np.minimum(MOST_SLOTS if count is None else count, fitting)
    if count is None:
        return np.full(room.shape[1], MOST_SLOTS)
    np.maximum(count, 0, out=count)
    fitted: Ints = count
    return fitted


def charge(room: Ints, request: Request, nodes: Iterable[int], sign: int = 1) -> None:
    """Take one pod's request from each of these nodes, or with a sign of -1 give it back."""
    cells = room.data
    for node in nodes:
        for row, amount in request:
            cells[row, node] -= sign * amount


class Nodes:
    """A column also exists for a node that the pool lacks, as long as pods sit on it."""

    def __init__(self) -> None:
        self.resources: dict[str, int] = {PODS: 0}
        self.columns: dict[str, int] = {}
        self.names: list[str] = []
        self.specs: list[Node | None] = []
        self.labels: list[dict[str, str]] = []
        self.load: list[int] = []
        self.allocatable: Ints = np.zeros((1, 0), np.int64)
        self.empty = self.allocatable.copy()
        """Room with all our pods gone."""
        self.physical = self.allocatable.copy()
        """Room beside our active and leaving pods."""
        self.leaving = self.allocatable.copy()
        self.held = self.allocatable.copy()
        self.leaving_pods = 0
        self.held_pods = 0
        self.totals: Counter[str] = Counter()
        """What the usable nodes offer together."""
        self.quarantined: set[str] = set()
        self.changed: list[int] = []
        """The columns whose labels, taints, state or size changed, oldest first."""
        self.touched: set[int] = set()
        """The columns whose room changed since the ceilings last looked."""
        self.freed = False
        """Whether any of them may have gained room."""
        self.era = 0
        """Rises when `changed` starts afresh, which voids all that was derived from it."""
        self.shifts = 0
        """Counts the changes to a node's room."""
        self._shifted: list[int] = []
        self._vacant: list[int] = []
        self._domains: dict[str, tuple[Ints, int]] = {}
        self._weights: Floats | None = None
        self._cells, self._weight_cells = self.physical.data, np.zeros((1, 0)).data
        """Views of `physical` and the weights, through which a single cell is quick to reach."""
        self._emptiness: Floats | None = None
        self._unweighed: set[int] = set()
        """The columns whose room changed since their emptiness was last worked out."""

    @property
    def width(self) -> int:
        return int(self.physical.shape[1])

    def free(self) -> Ints:
        """Room that a pod may take now without touching a hold. Callers must not write to it."""
        return np.minimum(self.physical, self.later()) if self.held_pods else self.physical

    def later(self) -> Ints:
        """A copy of the room that is left once leaving pods have gone and held ones have started."""
        return self.physical + self.leaving - self.held

    def shift(self, matrix: Ints, request: Request, pods: Mapping[int, int], sign: int) -> None:
        """Add the request of so many pods on each node to a matrix, or with a sign of -1 take it away."""
        cells = self._cells if matrix is self.physical else matrix.data
        for column, count in pods.items():
            times = sign * count
            for row, amount in request:
                cells[row, column] += times * amount
        self._note_shift(pods)

    def shifted_since(self, shifts: int) -> set[int] | None:
        """The columns whose room changed since `shifts` had this value. None if that is too long ago."""
        missed = self.shifts - shifts
        if shifts < 0 or missed > len(self._shifted):
            return None
        return set(self._shifted[-missed:]) if missed else set()

    def request(self, requests: Amounts) -> Request:
        return tuple([(self._row(name), min(amount, MAX_AMOUNT + 1)) for name, amount in requests])

    def column(self, name: str) -> int:
        if (column := self.columns.get(name)) is not None:
            return column
        if self._vacant:
            column = self._vacant.pop()
            self.names[column] = name
        else:
            column = len(self.names)
            self.names.append(name)
            self.specs.append(None)
            self.labels.append({})
            self.load.append(0)
            if column == self.width:
                self._grow(0, 4 + column // 8)
        self.columns[name] = column
        return column

    def all_but(self, names: Iterable[str]) -> Mask:
        others = np.ones(self.width, np.bool_)
        others[[self.columns[name] for name in names if name in self.columns]] = False
        return others

    def get(self, name: str) -> Node | None:
        return self.specs[self.columns[name]] if name in self.columns else None

    def put(self, name: str, node: Node | None) -> None:
        column = self.column(name)
        old, self.specs[column] = self.specs[column], node
        for spec, sign in ((old, -1), (node, 1)):
            if spec and spec.is_open:
                self.totals.update({resource: sign * amount for resource, amount in spec.allocatable})
        self.quarantined.discard(name)
        if node and node.quarantined:
            self.quarantined.add(name)
        offered = self.request(node.allocatable) if node else ()
        foreign = [self.request(pod.requests) for pod in node.foreign_pods] if node else []
        self.physical[:, column] -= self.empty[:, column]
        self.allocatable[:, column] = 0
        for row, amount in offered:
            self.allocatable[row, column] = min(amount, MAX_AMOUNT)
        self.empty[:, column] = self.allocatable[:, column]
        for request in foreign:
            charge(self.empty, request, (column,))
        self.physical[:, column] += self.empty[:, column]
        self._note_shift((column,))
        self.freed = True
        if _outline(old) != _outline(node):
            self.labels[column] = dict(node.labels) if node else {}
            self.changed.append(column)
            self._domains.clear()
            self._weights = None
            if len(self.changed) > _LONGEST_LOG:
                self._start_era()
        self.recycle(column)

    def recycle(self, column: int) -> None:
        """Free the column for another node, if neither a node nor a pod needs it."""
        name = self.names[column]
        if self.specs[column] is None and not self.load[column] and self.columns.get(name) == column:
            del self.columns[name]
            self._vacant.append(column)

    def domains(self, label: str) -> tuple[Ints, int]:
        """Each node's value of the label as a number from 1, or 0 without it; and how many numbers exist."""
        if label not in self._domains:
            numbers: dict[str | None, int] = {None: 0}
            found = np.zeros(self.width, np.int64)
            found[: len(self.labels)] = [
                numbers.setdefault(on.get(label), len(numbers)) for on in self.labels
            ]
            self._domains[label] = found, len(numbers)
        return self._domains[label]

    def weights(self) -> Floats:
        """What one free unit adds to a node's emptiness. Of two equally empty nodes the larger is emptier."""
        if self._weights is None:
            size = np.maximum(self.allocatable, 1)
            self._emptiness = None
            self._weights = 1 / size + 1e-3 / size.max(axis=1, keepdims=True, initial=1)
            self._weights[self.resources[PODS]] *= 1e-3
            self._weight_cells = self._weights.data
        return self._weights

    def emptiness(self, room: Ints, columns: Ints) -> Floats:
        """The free fractions of these nodes' resources, summed."""
        if room is self.physical:
            return self.present_emptiness().take(columns)
        return _weighed(room.take(columns, axis=1), self.weights().take(columns, axis=1))

    def present_emptiness(self) -> Floats:
        """Of every node, in `physical`. Callers must not write to it."""
        if self._emptiness is None or self._weights is None or len(self._unweighed) > _FEW_STALE:
            self._emptiness = _weighed(self.physical, self.weights())
        elif self._unweighed:
            cells, weights, rows = self._cells, self._weight_cells, range(len(self.resources))
            for column in self._unweighed:
                # Row by row like `_weighed`, so that both give the very same floats.
                total = 0.0
                for row in rows:
                    total += cells[row, column] * weights[row, column]
                self._emptiness[column] = total
        self._unweighed.clear()
        return self._emptiness

    def _note_shift(self, columns: Collection[int]) -> None:
        self.touched.update(columns)
        self._unweighed.update(columns)
        self._shifted += columns
        self.shifts += len(columns)
        if len(self._shifted) > 2 * _SHIFTS_KEPT:
            del self._shifted[:-_SHIFTS_KEPT]

    def _row(self, resource: str) -> int:
        if resource not in self.resources:
            self.resources[resource] = len(self.resources)
            self._grow(1, 0)
        return self.resources[resource]

    def _grow(self, rows: int, columns: int) -> None:
        def grown(matrix: Ints) -> Ints:
            larger = np.zeros((matrix.shape[0] + rows, matrix.shape[1] + columns), np.int64)
            larger[: matrix.shape[0], : matrix.shape[1]] = matrix
            return larger

        self.allocatable, self.empty, self.physical, self.leaving, self.held = map(
            grown, (self.allocatable, self.empty, self.physical, self.leaving, self.held)
        )
        self._cells, self._weights = self.physical.data, None
        if columns:
            self._domains.clear()
            self._start_era()

    def _start_era(self) -> None:
        self.changed = []
        self.era += 1


def _weighed(room: Ints, weights: Floats) -> Floats:
    emptiness: Floats = np.add.reduce(room * weights)
    return emptiness


def _outline(node: Node | None) -> object:
    return node and (
        node.labels,
        node.taints,
        node.unschedulable,
        node.ready,
        node.quarantined,
        node.allocatable,
    )
