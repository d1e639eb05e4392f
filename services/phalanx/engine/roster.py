"""The buckets that ask, as arrays for the sieve. It is brought up to date only when it is read."""

import numpy as np

from phalanx.engine.accounts import Accounts
from phalanx.engine.backlog import Backlog, Bucket
from phalanx.engine.ceilings import Ceilings
from phalanx.engine.demand import Demand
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
        if new := [bucket for bucket in backlog.moved if bucket.entry < 0]:
            self._enter(new, accounts)
        changed = [bucket.entry for bucket in backlog.moved]
        if changed:
            self.priorities[changed] = [-bucket.front[0] for bucket in backlog.moved]
        backlog.moved.clear()
        return changed

    def _enter(self, buckets: list[Bucket], accounts: Accounts) -> None:
        """Buckets of many queues have the same demand, which is described once."""
        numbers: dict[Demand, int] = {}
        for bucket in buckets:
            if not self._vacant:
                self._grow(len(self.live) // 4 + 8)
            bucket.entry = self._vacant.pop()
        at = np.array([bucket.entry for bucket in buckets])
        of = np.array([numbers.setdefault(bucket.demand, len(numbers)) for bucket in buckets])
        facts, requests = [], np.zeros((len(self.requests), len(numbers)))
        for demand, number in numbers.items():
            ask = demand.asks[0]
            parts = ask.parts[0], ask.parts[-1]
            facts.append(
                [
                    len(demand.asks) > 1 or (bool(accounts.promises) and not demand.spec.gang.preemptible),
                    *(self._ceilings.number(kind) for kind, _ in parts),
                    *(min(count, 2**62) for _, count in parts),
                ]
            )
            for resource, amount in ask.requests:
                requests[self._nodes.resources[resource], number] = amount
        table = np.array(facts, np.int64).take(of, axis=0).T
        self.unusual[at], self.kinds[:, at], self.counts[:, at] = (
            table[0],
            table[1 : 1 + _PARTS],
            table[1 + _PARTS :],
        )
        self.requests[:, at] = requests.take(of, axis=1)
        self.leaves[at] = [accounts.leaf(bucket.queue).number for bucket in buckets]
        self.live[at] = True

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
