"""The buckets that ask, as arrays for the candidate filter."""

import numpy as np
from numpy.typing import NDArray

from phalanx.engine.state.accounts import Accounts
from phalanx.engine.state.backlog import Backlog, Bucket
from phalanx.engine.state.demand import Demand
from phalanx.engine.state.indexes.free_slots import FreeSlots
from phalanx.engine.state.indexes.neighbours import keeps_apart_by
from phalanx.engine.state.journal import Reader
from phalanx.engine.state.nodes import Nodes
from phalanx.engine.state.room import Floats, Ints, Mask
from phalanx.engine.state.shapes import Shape

_PARTS = 2
"""How many of a unit's shapes are compared with their free_slots."""


class BucketTable:
    """Each array is indexed by a bucket's `entry`."""

    def __init__(self, nodes: Nodes, backlog: Backlog, free_slots: FreeSlots) -> None:
        self._nodes = nodes
        self._backlog = backlog
        self._free_slots = free_slots
        self._changes = Reader(backlog.front_changes)
        self._basis: object = None
        self._clear()

    def refresh(self, accounts: Accounts) -> list[int]:
        """Returns the entries that changed."""
        moved, basis = self._changes.take(), (accounts, self._free_slots.era, len(self._nodes.resources))
        if moved is None or basis != self._basis:
            self._basis = basis
            self._clear()
            moved = [row.bucket for rows in self._backlog.fronts.values() for row in rows]
            for bucket in moved:
                bucket.entry = -1
        for bucket in moved:
            if not bucket.size and bucket.entry >= 0:
                self.live[bucket.entry], self.keys[bucket.entry] = False, None
                self._vacant.append(bucket.entry)
        moved = [bucket for bucket in moved if bucket.size]
        if new := [bucket for bucket in moved if bucket.entry < 0]:
            self._enter(new, accounts)
        if changed := [bucket.entry for bucket in moved]:
            self.priorities[changed] = [bucket.front.job.priority for bucket in moved]
        for bucket in moved:
            if bucket.demand.asks[0].constrained:
                self._describe_apart(bucket)
        return changed

    def _describe_apart(self, bucket: Bucket) -> None:
        ask, job = bucket.demand.asks[0], bucket.front.job
        self.apart[bucket.entry] = -1
        for (role, count), shape in zip(ask.roles, ask.shapes, strict=True):
            if count > 1 and (label := keeps_apart_by(job, role, for_any_job=bucket.size > 1)) is not None:
                kind = shape.needs, shape.node_set_key, label
                if (number := self._apart_numbers.setdefault(kind, len(self.apart_kinds))) == len(
                    self.apart_kinds
                ):
                    self.apart_kinds.append((shape, label))
                self.apart[bucket.entry], self.apart_pods[bucket.entry] = number, count

    def _enter(self, buckets: list[Bucket], accounts: Accounts) -> None:
        """Buckets of many queues have the same demand, which is described once."""
        numbers: dict[Demand, int] = {}
        for bucket in buckets:
            if not self._vacant:
                self._grow(len(self.live) // 4 + 8)
            bucket.entry = self._vacant.pop()
            self.keys[bucket.entry] = bucket.key
        at = np.array([bucket.entry for bucket in buckets])
        of = np.array([numbers.setdefault(bucket.demand, len(numbers)) for bucket in buckets])
        facts, requests = [], np.zeros((len(self.requests), len(numbers)))
        for demand, number in numbers.items():
            ask = demand.asks[0]
            parts = ask.parts[0], ask.parts[-1]
            facts.append(
                [
                    len(demand.asks) > 1
                    or demand.spec.has_claims
                    or (bool(accounts.promises) and not demand.spec.gang.preemptible),
                    *(self._free_slots.number(shape) for shape, _ in parts),
                    *(min(count, 2**62) for _, count in parts),
                ]
            )
            for resource, amount in ask.requests:
                if resource in self._nodes.resources:
                    requests[self._nodes.resources[resource], number] = amount
        table = np.array(facts, np.int64).take(of, axis=0).T
        self.unusual[at], self.shapes[:, at], self.counts[:, at] = (
            table[0],
            table[1 : 1 + _PARTS],
            table[1 + _PARTS :],
        )
        self.requests[:, at] = requests.take(of, axis=1)
        leaves = [accounts.leaf(bucket.queue) for bucket in buckets]
        self.leaves[at] = [leaf.number for leaf in leaves]
        self.unusual[at] |= [leaf.names_types or leaf.minds_users for leaf in leaves]
        self.live[at], self.apart[at] = True, -1

    def _clear(self) -> None:
        self._vacant: list[int] = []
        self.keys: NDArray[np.object_] = np.zeros(0, np.object_)
        self.live: Mask = np.zeros(0, np.bool_)
        self.unusual: Mask = np.zeros(0, np.bool_)
        """It always gets a turn: it has a choice of asks or types, a user's cap, or is not preemptible."""
        self.leaves: Ints = np.zeros(0, np.int64)
        self.priorities: Ints = np.zeros(0, np.int64)
        self.shapes: Ints = np.zeros((_PARTS, 0), np.int64)
        self.counts: Ints = np.zeros((_PARTS, 0), np.int64)
        self.requests: Floats = np.zeros((len(self._nodes.resources), 0))
        self.apart: Ints = np.zeros(0, np.int64)
        """Where `apart_pods` of its pods need a domain each: their place in `apart_kinds`. Otherwise -1."""
        self.apart_pods: Ints = np.zeros(0, np.int64)
        self.apart_kinds: list[tuple[Shape, str]] = []
        self._apart_numbers: dict[object, int] = {}

    def _grow(self, more: int) -> None:
        self._vacant += range(len(self.live), len(self.live) + more)
        self.live, self.unusual = (np.pad(each, (0, more)) for each in (self.live, self.unusual))
        self.leaves, self.priorities = (np.pad(each, (0, more)) for each in (self.leaves, self.priorities))
        self.shapes, self.counts = (np.pad(each, ((0, 0), (0, more))) for each in (self.shapes, self.counts))
        self.apart, self.apart_pods = (np.pad(each, (0, more)) for each in (self.apart, self.apart_pods))
        self.keys = np.pad(self.keys, (0, more))
        self.requests = np.pad(self.requests, ((0, 0), (0, more)))
