"""A state's indexes. Any of them can be thrown away, and is built again when it is next read."""

from collections.abc import Callable, Hashable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from phalanx.engine.state.backlog import Backlog
from phalanx.engine.state.demand import Ask, Demand
from phalanx.engine.state.indexes.bucket_table import BucketTable
from phalanx.engine.state.indexes.emptiness import Emptiness
from phalanx.engine.state.indexes.fill_order import FillOrder
from phalanx.engine.state.indexes.free_slots import FreeSlots
from phalanx.engine.state.indexes.lookalikes import Lookalikes
from phalanx.engine.state.indexes.neighbours import Neighbours
from phalanx.engine.state.indexes.pod_table import Exposure, PodTable
from phalanx.engine.state.indexes.queue_table import QueueTable
from phalanx.engine.state.journal import Memo
from phalanx.engine.state.memory import Loans
from phalanx.engine.state.node_sets import NodeSets
from phalanx.engine.state.nodes import Nodes
from phalanx.engine.state.room import Ints
from phalanx.engine.state.runs import Run, Runs
from phalanx.model.pods.resources import GPU

_MOST_NODE_SETS = 32


class Failure(NamedTuple):
    """Of a search for a placement."""

    room: Ints
    was_cut_short: bool
    was_postponed: bool


class Indexes:
    def __init__(
        self, nodes: Nodes, runs: Runs, backlog: Backlog, loans: Loans, exposure: Callable[[Run], Exposure]
    ) -> None:
        self.node_sets = NodeSets(nodes)
        self.emptiness = Emptiness(nodes)
        self.free_slots = FreeSlots(nodes, self.node_sets)
        self.pod_table = PodTable(nodes, runs, loans, exposure)
        self.bucket_table = BucketTable(nodes, backlog, self.free_slots)
        self.queue_table = QueueTable(nodes)
        self.neighbours = Neighbours(nodes, runs)
        self.fits_empty_pool = Memo[Ask, bool](nodes.spec_changes)
        self.short_resources = Memo[tuple[Ask, str], bool](nodes.room_changes)
        self.mix_for_empty_pool = Memo[Demand, Ask | None](nodes.spec_changes)
        self.given_up = Memo[Hashable, list[Failure]](nodes.outline_changes)
        self.device_slots: dict[object, tuple[int, bool]] = {}
        """By all that it depends on: how many pods get devices on a node, and if the search was cut short."""
        self._nodes = nodes
        self.fill_order = lru_cache(_MOST_NODE_SETS)(lambda _: FillOrder(nodes, self.emptiness))
        self.lookalikes = lru_cache(_MOST_NODE_SETS)(lambda _: Lookalikes(nodes))
        """Both by the key of a node set."""
        self._idle = Memo[str, float](nodes.room_changes)

    def idle(self, resource: str) -> float:
        """At most so much of the resource is free once leaving pods have gone."""
        if not (idle := self._idle.current()):
            totals = np.maximum(self._nodes.later(), 0).sum(axis=1, dtype=np.float64) * (1 + 1e-9)
            idle.update(zip(self._nodes.resources, totals.tolist(), strict=True))
            if self._nodes.sharing.rows:
                idle[GPU] = float(self._nodes.sharing.free(self._nodes.later()).sum())
        return idle.get(resource, 0)
