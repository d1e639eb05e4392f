"""The kinds of pod that the pool has seen, which packing keeps room for."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from phalanx.engine.state.demand import Spec
from phalanx.engine.state.room import Floats, Ints
from phalanx.model.pods.resources import CPU, GPU, MAX_AMOUNT, WHOLE

MEMORY = "memory"
_MOST_KINDS = 512
_MOST_PODS = 200_000
"""Beyond so many, all counts are halved, so that the kinds follow the pool's present work."""
_GROWTH = 1.05
_MOST_LABELS = 3


class Table(NamedTuple):
    cpus: Ints
    gpus: Ints
    """The amounts that occur among pods with GPUs, ascending."""
    weights: Floats
    """At `[i, j]`: the part of all pods that ask for GPUs, and for one of the first i cpus and j gpus."""
    per_gpu: dict[str, float]
    """How much cpu and memory such pods ask for with each thousandth of a GPU."""


class Kinds:
    def __init__(self) -> None:
        self.table: Table | None = None
        """None until a pod has asked for a GPU."""
        self.topology_labels: dict[str, None] = {}
        """Those by which jobs have lately asked to be kept together."""
        self.arrivals: dict[Spec, int] = {}
        """How many jobs of each have come since the last `learn`."""
        self._pods: Counter[tuple[int, int]] = Counter()
        """By cpu and GPUs."""
        self._beside_gpus: Counter[str] = Counter()
        self._total = self._learnt_at = 0

    def learn(self) -> None:
        for spec, jobs in self.arrivals.items():
            self._count(spec, jobs)
        self.arrivals.clear()
        if self._total > _GROWTH * self._learnt_at or (self.table is None and self._beside_gpus):
            self._pods = Counter(dict(self._pods.most_common(_MOST_KINDS)))
            self.table = self._tabulate()
            if self._total > _MOST_PODS:
                self._pods = Counter({kind: -(-count // 2) for kind, count in self._pods.items()})
                self._beside_gpus = Counter({name: count // 2 for name, count in self._beside_gpus.items()})
            self._total = self._learnt_at = self._pods.total()

    def _count(self, spec: Spec, jobs: int) -> None:
        for name, shape in spec.shapes.items():
            wanted, pods = dict(shape.requests), jobs * spec.sizes[name]
            self._pods[min(wanted.get(CPU, 0), MAX_AMOUNT), min(wanted.get(GPU, 0), MAX_AMOUNT)] += pods
            self._total += pods
            for resource in (GPU, CPU, MEMORY) if GPU in wanted else ():
                self._beside_gpus[resource] += pods * wanted.get(resource, 0)
        if spec.topology:
            labels = filter(None, (*self.topology_labels, spec.topology.required, *spec.topology.preferred))
            self.topology_labels = dict.fromkeys(list(dict.fromkeys(labels))[-_MOST_LABELS:])

    def _tabulate(self) -> Table | None:
        if not (kinds := {kind: count for kind, count in self._pods.items() if kind[1] and count}):
            return None
        asked_cpus, asked_gpus = np.array(list(kinds)).T
        if asked_gpus.min() >= WHOLE:
            # Among whole GPUs the fullest node is the best. Keeping room by size keeps nodes from emptying.
            asked_gpus[:] = WHOLE
        (cpus, rows), (gpus, columns) = (
            np.unique(each, return_inverse=True) for each in (asked_cpus, asked_gpus)
        )
        weights = np.zeros((len(cpus) + 1, len(gpus) + 1))
        np.add.at(weights, (rows + 1, columns + 1), list(kinds.values()))
        per_gpu = {
            name: self._beside_gpus[name] / max(self._beside_gpus[GPU], WHOLE) for name in (CPU, MEMORY)
        }
        return Table(cpus, gpus, weights.cumsum(axis=0).cumsum(axis=1) / self._pods.total(), per_gpu)
