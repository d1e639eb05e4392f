"""Spares a pass the buckets whose turn could change nothing. It never changes a decision."""

from collections.abc import Sequence
from itertools import islice

from phalanx.engine.accounts import Account
from phalanx.engine.backfill import Heads
from phalanx.engine.backlog import Row
from phalanx.engine.state import State
from phalanx.model.resources import PODS


class Sieve:
    def __init__(self, state: State, heads: Heads) -> None:
        self._state = state
        self._heads = heads

    def __call__(self, leaf: Account, rows: Sequence[Row], start: int) -> Row | None:
        state = self._state
        if start == len(rows):
            return None
        others_run = sum(account.used[PODS] for account in state.accounts.top) > leaf.used[PODS]
        if self._heads.vacant or leaf.capped or others_run:
            return rows[start]
        lowest = min(leaf.priorities, default=None)
        for row in islice(rows, start, None):
            if (lowest is not None and -row[0] > lowest) or not row[5].gang.preemptible:
                return row
            for ask in row[6].demand.asks:
                if all(state.ceiling(kind) >= count for kind, count in ask.parts):
                    return row
        return None
