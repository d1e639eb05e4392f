"""Spares a pass the buckets whose turn could change nothing, by testing all of them in a few vector steps.

Every test errs on the side of giving a turn, so the filter drops no unit that could start or evict.
"""

from collections.abc import Sequence
from math import inf

import numpy as np

from phalanx.engine.backfill.heads import Heads
from phalanx.engine.eviction.reclaimable import Reclaimable
from phalanx.engine.placement.packing import capacity
from phalanx.engine.placement.units import Unit
from phalanx.engine.state.accounts import ROUNDING, Account
from phalanx.engine.state.backlog import Row
from phalanx.engine.state.room import Mask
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
        self._drops_all = self._outdated = False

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

    def drops_all(self) -> bool:
        if self._heads.vacant or (self._outdated and self._hopeful):
            return False
        if not self._hopeful:
            self._test()
        return self._drops_all

    def _test(self) -> None:
        """A bucket that is newer than the test has the entry -1, which is always hopeful."""
        state = self._state
        table, renumbered = state.indexes.bucket_table, state.indexes.bucket_table.refresh(state.accounts)
        hopeful: Mask = np.logical_and.reduce(state.indexes.free_slots.counts()[table.shapes] >= table.counts)
        over_cap = np.zeros(len(hopeful), np.bool_)
        if table.apart_kinds:
            hopeful &= ~self._has_too_few_domains(hopeful & table.live)
        if state.accounts.have_caps:
            over_cap = self._is_over_a_cap() & table.live
            hopeful &= ~over_cap
        if self._may_evict is None or len(self._may_evict) != len(hopeful):
            self._may_evict = self._test_eviction()
        else:
            self._may_evict[renumbered] = True
        hopeful |= self._may_evict
        if hopeful.any() and (head := self._heads.closing_the_pool()):
            shut_out = hopeful & table.live & self._is_bound_by(head.unit)
            state.memory.held_back.update(table.keys[shut_out])
            hopeful &= ~shut_out
        hopeful |= table.unusual
        if state.policy.consolidation.enabled:
            idle = np.array([state.indexes.idle(name) for name in state.nodes.resources])
            hopeful |= np.logical_and.reduce(table.requests <= idle[:, None])
        hopeful &= table.live
        self._hopeful, self._over_cap = hopeful.tobytes() + b"\1", over_cap.tobytes() + b"\1"
        self._hopeful_leaves = np.bincount(table.leaves[hopeful], minlength=len(state.accounts.all)).tolist()
        self._drops_all, self._outdated = not (hopeful | over_cap).any(), False

    def _test_eviction(self) -> Mask:
        state, table = self._state, self._state.indexes.bucket_table
        if len(fronts := state.backlog.fronts) == 1 and _stands_alone(state, state.accounts.leaf(*fronts)):
            return np.zeros(len(table.live), np.bool_)
        queues, requests = state.indexes.queue_table.refresh(state.accounts), table.requests
        outranking = table.priorities > queues.lowest_priority.take(table.leaves)
        outranking &= table.live & state.policy.preemption.enabled
        may_evict, guaranteed = outranking.copy(), np.zeros(len(outranking), np.bool_)
        if state.policy.reclaim.enabled:
            # From here on by resource, height in the tree and bucket.
            forks, rows, asked = (
                queues.paths.take(table.leaves, axis=1),
                queues.shared_rows,
                requests[:, None],
            )
            has_rival = (queues.rival_level >= 0).take(forks)
            if state.accounts.promises:
                guaranteed |= (self._may_be_guaranteed() & has_rival).any(axis=0)
            if state.policy.reclaim.fair_share:
                left = (
                    queues.rival_level * (1 + ROUNDING) * queues.worth_a_share[rows] - queues.above_min[rows]
                )
                stays_below = (asked[rows] <= np.maximum(left, 0).take(forks, axis=1)).all(axis=0)
                may_evict |= (stays_below & has_rival).any(axis=0) & table.live
        doubtful = (may_evict & ~guaranteed).nonzero()[0]
        if len(doubtful) > _FEW_BUCKETS:
            may_evict[doubtful] = Reclaimable(state).could_serve(doubtful, outranking[doubtful])
        return may_evict | guaranteed

    def _may_be_guaranteed(self) -> Mask:
        """By height in the tree and bucket."""
        state, table = self._state, self._state.indexes.bucket_table
        queues, asked = state.indexes.queue_table.refresh(state.accounts), table.requests[:, None]
        left = queues.left_of_min.take(queues.paths.take(table.leaves, axis=1), axis=1)
        within: Mask = np.logical_or.reduce((asked > 0) & (asked <= left))
        return within

    def _is_bound_by(self, head: Unit) -> Mask:
        table = self._state.indexes.bucket_table
        outranks = (table.leaves == head.account.number) & (table.priorities > head.job.priority)
        is_bound: Mask = ~(outranks | self._may_be_guaranteed().any(axis=0))
        return is_bound

    def _is_over_a_cap(self) -> Mask:
        state, table, rows = self._state, self._state.indexes.bucket_table, self._state.nodes.resources
        most = np.full((len(rows), len(state.accounts.all)), inf)
        for leaf in map(state.accounts.leaf, state.backlog.fronts):
            for queue in leaf.capped:
                for resource in queue.max.keys() & rows.keys():
                    cell = rows[resource], leaf.number
                    most[cell] = min(most[cell], max(0, queue.headroom(resource)))
        is_over: Mask = np.logical_or.reduce(table.requests > most.take(table.leaves, axis=1))
        return is_over

    def _has_too_few_domains(self, among: Mask) -> Mask:
        """For pods that keep apart from each other."""
        state, table = self._state, self._state.indexes.bucket_table
        most = np.full(len(table.apart_kinds) + 1, inf)
        for number in np.unique(table.apart[among & (table.apart >= 0)]).tolist():
            shape, label = table.apart_kinds[number]
            fitting = capacity(state, shape, state.nodes.free(), None)
            domains = state.nodes.domains(label)[0] if label else np.arange(1, len(fitting) + 1)
            by_domain = np.bincount(domains, fitting, 1)
            most[number] = by_domain[0] + np.count_nonzero(by_domain[1:])
        too_few: Mask = table.apart_pods > most.take(table.apart)
        return too_few


def _stands_alone(state: State, leaf: Account) -> bool:
    """Whether nothing runs but its own jobs, none of which a waiting one outranks."""
    highest = state.backlog.fronts[leaf.name][0].job.priority
    running = sum(account.used[PODS] for account in state.accounts.top)
    return running == leaf.used[PODS] and highest <= min(leaf.priorities, default=highest)
