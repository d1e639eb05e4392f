"""Spares a pass the buckets whose turn could change nothing, by testing all of them in a few vector steps.

Every test errs on the side of giving a turn, so the filter drops no unit that could start or evict.
"""

from collections.abc import Mapping, Sequence
from math import inf

import numpy as np

from phalanx.engine.backfill.heads import Heads
from phalanx.engine.eviction.reclaimable import Reclaimable
from phalanx.engine.state.accounts import ROUNDING, Account
from phalanx.engine.state.backlog import Row
from phalanx.engine.state.room import Floats, Mask
from phalanx.engine.state.state import State
from phalanx.model.pods.resources import PODS

_FEW_BUCKETS = 2
"""Up to here a search for each is cheaper than lining up all that could be reclaimed."""


class CandidateFilter:
    """For one pass. It lets everything through while the pool has a reservation to give."""

    def __init__(self, state: State, heads: Heads) -> None:
        self._state = state
        self._heads = heads
        self._may_evict: Mask | None = None
        self._hopeful = b""
        self._over_cap = b""
        self._hopeful_leaves: list[int] = []
        self._outdated = False

    def note_start(self) -> None:
        self._outdated = True

    def note_refusal(self) -> None:
        """Testing again pays only once a start has made the last answers too generous."""
        if self._outdated:
            self._hopeful = b""

    def first_candidate(self, leaf: Account, rows: Sequence[Row], start: int) -> Row | None:
        if start == len(rows):
            return None
        if self._heads.vacant:
            return rows[start]
        if not self._hopeful:
            self._test()
        hopeful, over_cap = self._hopeful, self._over_cap
        may_lead = leaf.capped and self._heads.lacks_head_under(leaf.capped)
        if may_lead or self._outdated or self._hopeful_leaves[leaf.number]:
            for index in range(start, len(rows)):
                entry = rows[index].bucket.entry
                if hopeful[entry] or (may_lead and over_cap[entry]):
                    return rows[index]
        return None

    def _test(self) -> None:
        """A bucket that is newer than the test has the entry -1, which is always hopeful."""
        state = self._state
        table, renumbered = state.indexes.bucket_table, state.indexes.bucket_table.refresh(state.accounts)
        hopeful: Mask = np.logical_and.reduce(state.indexes.free_slots.counts()[table.shapes] >= table.counts)
        over_cap = np.zeros(len(hopeful), np.bool_)
        if capped := [leaf for leaf in state.accounts.leaves.values() if leaf.capped]:
            over_cap = ~self._within({leaf: _headroom(leaf) for leaf in capped}, inf)
            hopeful &= ~over_cap
        if self._may_evict is None or len(self._may_evict) != len(hopeful):
            self._may_evict = self._test_eviction()
        else:
            self._may_evict[renumbered] = True
        hopeful |= self._may_evict | table.unusual
        if state.policy.consolidation.enabled:
            idle = np.array([state.indexes.idle(name) for name in state.nodes.resources])
            hopeful |= np.logical_and.reduce(table.requests <= idle[:, None])
        hopeful &= table.live
        self._hopeful, self._over_cap = hopeful.tobytes() + b"\1", over_cap.tobytes() + b"\1"
        self._hopeful_leaves = np.bincount(table.leaves[hopeful], minlength=len(state.accounts.all)).tolist()
        self._outdated = False

    def _test_eviction(self) -> Mask:
        state, table = self._state, self._state.indexes.bucket_table
        leaves = [state.accounts.leaf(name) for name in state.backlog.fronts]
        if len(leaves) == 1 and _stands_alone(state, leaves[0]):
            return np.zeros(len(table.live), np.bool_)
        lowest = np.full(len(state.accounts.all), inf)
        for leaf in leaves if state.policy.preemption.enabled else ():
            lowest[leaf.number] = min(leaf.priorities, default=inf)
        outranking = table.priorities > lowest[table.leaves]
        may_evict: Mask = outranking & table.live
        levels = {
            own: level
            for leaf in (leaves if state.policy.reclaim.enabled else ())
            for own in leaf.path
            if (level := state.accounts.highest_rival_level(own)) >= 0
        }
        guaranteed = np.zeros(len(may_evict), np.bool_)
        for height in range(max((len(leaf.path) for leaf in leaves), default=0) if levels else 0):
            forks = {leaf: own for leaf in leaves for own in leaf.path[height : height + 1] if own in levels}
            if state.policy.reclaim.fair_share:
                limits = {
                    leaf: state.accounts.left_below(own, levels[own] * (1 + ROUNDING))
                    for leaf, own in forks.items()
                }
                may_evict |= self._within(limits, -1) & table.live
            if left := {leaf: _left_of_min(own) for leaf, own in forks.items() if own.min}:
                requests = table.requests
                guaranteed |= ((requests > 0) & (requests <= self._by_bucket(left, -1, -1))).any(axis=0)
        doubtful = (may_evict & ~guaranteed).nonzero()[0]
        if len(doubtful) > _FEW_BUCKETS:
            may_evict[doubtful] = Reclaimable(state).could_serve(doubtful, outranking[doubtful])
        return may_evict | guaranteed

    def _within(self, limits: Mapping[Account, Mapping[str, float]], otherwise: float) -> Mask:
        """Whether each bucket asks for no more than its leaf's limits, or than `otherwise`."""
        requests = self._state.indexes.bucket_table.requests
        within: Mask = np.logical_and.reduce(requests <= self._by_bucket(limits, otherwise, inf))
        return within

    def _by_bucket(
        self, limits: Mapping[Account, Mapping[str, float]], otherwise: float, unnamed: float
    ) -> Floats:
        state, rows = self._state, self._state.nodes.resources
        most: Floats = np.full((len(rows), len(state.accounts.all)), otherwise, np.float64)
        most[:, [leaf.number for leaf in limits]] = unnamed
        for leaf, amounts in limits.items():
            for resource, amount in amounts.items():
                if resource in rows:
                    most[rows[resource], leaf.number] = max(0, amount)
        return most.take(state.indexes.bucket_table.leaves, axis=1)


def _stands_alone(state: State, leaf: Account) -> bool:
    """Whether nothing runs but its own jobs, none of which a waiting one outranks."""
    highest = state.backlog.fronts[leaf.name][0].job.priority
    running = sum(account.used[PODS] for account in state.accounts.top)
    return running == leaf.used[PODS] and highest <= min(leaf.priorities, default=highest)


def _headroom(leaf: Account) -> dict[str, float]:
    left: dict[str, float] = {}
    for queue in leaf.capped:
        for resource in queue.max:
            left[resource] = min(left.get(resource, inf), queue.headroom(resource))
    return left


def _left_of_min(account: Account) -> dict[str, float]:
    return {resource: least - account.used[resource] for resource, least in account.min.items()}
