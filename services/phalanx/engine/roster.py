"""The buckets that ask, as arrays for the sieve. It is brought up to date only when it is read."""

import numpy as np

from phalanx.engine.accounts import Accounts
from phalanx.engine.backlog import Backlog, Bucket
from phalanx.engine.ceilings import Ceilings
from phalanx.engine.nodes import Floats, Ints, Mask, Nodes

_PARTS = 2
"""How many of a unit's kinds are compared with their ceilings."""


class Roster:
    """Each array is indexed by a bucket's `entry`."""

    def __init__(self, nodes: Nodes, backlog: Backlog, ceilings: Ceilings) -> None:
        self._nodes = nodes
        self._backlog = backlog
        self._ceilings = ceilings
        self._basis: object = None
        self._clear()

    def refresh(self, accounts: Accounts) -> list[int]:
        """Returns the entries that changed."""
        backlog = self._backlog
        basis = (accounts, self._ceilings.era, len(self._nodes.resources))
        if basis != self._basis:
            self._basis = basis
            self._clear()
            backlog.abandoned.clear()
            backlog.moved = {row[6]: None for rows in backlog.fronts.values() for row in rows}
            for bucket in backlog.moved:
                bucket.entry = -1
        for entry in backlog.abandoned:
            self.live[entry] = False
        self._vacant += backlog.abandoned
        backlog.abandoned.clear()
        changed = [self._write(bucket, accounts) for bucket in backlog.moved]
        backlog.moved.clear()
        return changed

    def _write(self, bucket: Bucket, accounts: Accounts) -> int:
        if bucket.entry < 0:
            if not self._vacant:
                self._grow(len(self.live) // 4 + 8)
            entry = bucket.entry = self._vacant.pop()
            asks, leaf = bucket.demand.asks, accounts.leaf(bucket.queue)
            self.live[entry] = True
            self.leaves[entry] = leaf.number
            self.unusual[entry] = len(asks) > 1 or (
                bool(accounts.promises) and not bucket.demand.spec.gang.preemptible
            )
            for part in range(_PARTS):
                kind, count = asks[0].parts[-1 if part else 0]
                self.kinds[part, entry], self.counts[part, entry] = (
                    self._ceilings.number(kind),
                    min(count, 2**62),
                )
            self.requests[:, entry] = 0
            for resource, amount in asks[0].requests:
                self.requests[self._nodes.resources[resource], entry] = amount
        self.priorities[bucket.entry] = -bucket.front[0]
        return bucket.entry

    def _clear(self) -> None:
        self._vacant: list[int] = []
        self.live: Mask = np.zeros(0, np.bool_)
        self.unusual: Mask = np.zeros(0, np.bool_)
        """Whether it always gets a turn: it has a choice of asks, or may wait as a pinned job."""
        self.leaves: Ints = np.zeros(0, np.int64)
        self.priorities: Ints = np.zeros(0, np.int64)
        self.kinds: Ints = np.zeros((_PARTS, 0), np.int64)
        self.counts: Ints = np.zeros((_PARTS, 0), np.int64)
        self.requests: Floats = np.zeros((len(self._nodes.resources), 0))

    def _grow(self, more: int) -> None:
        self._vacant += range(len(self.live), len(self.live) + more)
        self.live, self.unusual = (np.pad(each, (0, more)) for each in (self.live, self.unusual))
        self.leaves, self.priorities = (np.pad(each, (0, more)) for each in (self.leaves, self.priorities))
        self.kinds, self.counts = (np.pad(each, ((0, 0), (0, more))) for each in (self.kinds, self.counts))
        self.requests = np.pad(self.requests, ((0, 0), (0, more)))
