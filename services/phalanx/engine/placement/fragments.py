"""How much of the pool's GPUs a pod would leave unusable by the kinds of pod that the pool has seen.

A node's *worth* is its free GPUs, each part weighed by the pods that could use it, less the GPUs for which it
has too little cpu or memory left. The first term is from Weng et al., "Beware of Fragmentation" (ATC 2023).
"""

from functools import reduce

import numpy as np

from phalanx.engine.state.kinds import MEMORY, Table
from phalanx.engine.state.nodes import Nodes
from phalanx.engine.state.room import Floats, Ints
from phalanx.engine.state.shapes import Shape
from phalanx.model.pods.resources import CPU, WHOLE

_BEFORE_AND_AFTER = np.array([[0], [1]])


class Fragments:
    """For one pod on each of these nodes. `room` has only their columns."""

    def __init__(self, nodes: Nodes, table: Table, shape: Shape, room: Ints) -> None:
        self._table = table
        self._gpus = shape.gpus
        self._whole, self._rests = room[nodes.sharing.row], None
        free = self._whole
        if nodes.sharing.rows:
            whole, self._rests = nodes.sharing.split(room)
            self._whole = whole * WHOLE
            free = self._whole + self._rests.sum(axis=0)
        wanted = dict(shape.plain)
        has = {
            name: room[nodes.resources[name]] - _BEFORE_AND_AFTER * wanted.get(name, 0)
            for name in (CPU, MEMORY)
            if name in nodes.resources
        }
        row, self._row = self._row_of(has[CPU] if CPU in has else 0 * _BEFORE_AND_AFTER)
        starved, starved_after = self._starved(has, free - _BEFORE_AND_AFTER * shape.gpus)
        self._loss: Floats = self._usable(row, self._whole) - starved + starved_after
        if self._rests is not None:
            self._of_rests = self._usable(self._row, self._rests)
            self._loss += (self._usable(row, self._rests) - self._of_rests).sum(axis=0)

    def least(self) -> Floats:
        """The worth that each node loses, in thousandths of a GPU, with the pod on its best GPUs."""
        if 0 < self._gpus < WHOLE and self._rests is not None:
            least: Floats = self.by_gpu().min(axis=0)
            return least
        return self._loss - self._usable(self._row, self._whole - self._gpus)

    def by_gpu(self) -> Floats:
        """For a fraction: a row for each GPU that is shared already, and a last one for any other."""
        row, whole, rests, gpus = self._row, self._whole, self._rests, self._gpus
        assert rests is not None
        joined = self._usable(row, whole) + self._usable(row, rests - gpus) - self._of_rests
        opened = self._usable(row, whole - WHOLE) + self._usable(row, np.array(WHOLE - gpus))
        worth = np.vstack([np.where(rests >= gpus, joined, -np.inf), np.where(whole > 0, opened, -np.inf)])
        loss: Floats = self._loss - worth
        return loss

    def _row_of(self, cpu: Ints) -> Ints:
        """Where the weights of the pods that so much cpu holds begin."""
        table = self._table
        rows: Ints = table.cpus.searchsorted(cpu, "right") * table.weights.shape[1]
        return rows

    def _usable(self, row: Ints, gpus: Ints) -> Floats:
        usable: Floats = gpus * self._table.weights.take(row + self._table.gpus.searchsorted(gpus, "right"))
        return usable

    def _starved(self, room: dict[str, Ints], gpus: Ints) -> Floats:
        per_gpu = self._table.per_gpu
        fed = [amounts / per_gpu[name] for name, amounts in room.items() if per_gpu[name]]
        if not fed:
            return np.zeros(gpus.shape)
        starved: Floats = np.maximum(gpus - np.maximum(reduce(np.minimum, fed), 0), 0)
        return starved
