"""An upper bound on the room that eviction could give each of many buckets, found for all of them at once."""

from math import inf

import numpy as np

from phalanx.engine.state.accounts import ROUNDING
from phalanx.engine.state.indexes import pod_table as fact
from phalanx.engine.state.indexes.free_slots import distinct
from phalanx.engine.state.room import Floats, Ints, Mask
from phalanx.engine.state.state import State

_CELLS_PER_SEARCH = 30_000
"""So many pairs of a pod and a shape cost as much as one search for victims that fails."""


class Reclaimable:
    """Lines up the pods that `fairShare` or `priority` could take from anybody, most exposed first.

    A bucket can have at most the slots that open when all pods down to its own standing have gone.
    """

    def __init__(self, state: State) -> None:
        self._state = state
        self._pod_table = state.indexes.pod_table.refresh()
        self._queues = state.indexes.queue_table.refresh(state.accounts)

    def could_serve(self, buckets: Ints, outranking: Mask) -> Mask:
        """For buckets that are not guaranteed. `outranking` marks those with a `priority` ground."""
        state, bucket_table, facts = self._state, self._state.indexes.bucket_table, self._pod_table.facts
        leaves = bucket_table.leaves[buckets]
        shares = self._shares(leaves, bucket_table.requests.take(buckets, axis=1)).min(axis=0) * (
            1 - ROUNDING
        )
        if not (state.policy.reclaim.enabled and state.policy.reclaim.fair_share):
            shares[:] = inf
        entries, levels = self._exposed(float(shares.min()))
        highest = np.full(len(state.accounts.all), -inf)
        np.maximum.at(highest, leaves[outranking], bucket_table.priorities[buckets[outranking]])
        own = self._pod_table.in_queues(highest > -inf)
        own = own[facts[fact.PRIORITY].take(own) < highest[facts[fact.QUEUE].take(own).astype(np.int64)]]
        shapes, numbers = distinct(bucket_table.shapes.take(buckets, axis=1))
        reach = (-levels).searchsorted(-shares, "right")
        cuts = np.sort(np.append(reach, 0))
        cost = cuts * len(shapes) + _CELLS_PER_SEARCH * np.arange(len(cuts))[::-1]
        entries = entries[: cuts[cost.argmin()]]
        opened, groups = self._opened(entries, shapes)
        slots = (
            state.indexes.free_slots.counts()[shapes][numbers]
            + opened[np.minimum(reach, len(entries)), groups[numbers]]
        )
        if len(own) * len(shapes) > 4 * _CELLS_PER_SEARCH * np.count_nonzero(outranking):
            slots[:, outranking] = inf
        elif len(own):
            opened, groups = self._opened_by_leaf(own, entries, shapes)
            slots += opened[leaves, groups[numbers]] * outranking
        served: Mask = (slots >= bucket_table.counts.take(buckets, axis=1)).all(axis=0) | (
            reach > len(entries)
        )
        return served

    def _shares(self, leaves: Ints, change: Floats) -> Floats:
        """By height in the tree: the share of each leaf's ancestor after its change."""
        queues, up = self._queues, self._queues.paths.take(leaves, axis=1)
        after = queues.above_min.take(up, axis=1) + change[:, None]
        shares: Floats = (after / queues.worth_a_share.take(up, axis=1)).max(axis=0, initial=0)
        return shares

    def _exposed(self, share: float) -> tuple[Ints, Floats]:
        """Pods whose queue keeps this share without them, with the share that it keeps. Leaving pods lead."""
        queues, pod_table = self._queues, self._pod_table
        is_giving = queues.has_leaving | (queues.level.take(queues.paths) >= share).any(axis=0)
        entries = pod_table.in_queues(is_giving)
        queue, active, spare, whole = (
            pod_table.facts[row].take(entries) for row in (fact.QUEUE, fact.ACTIVE, fact.SPARE, fact.WHOLE)
        )
        sizes = np.where(
            spare > 0, pod_table.charges.take(entries, axis=1), pod_table.job_requests.take(entries, axis=1)
        )
        leaves = queue.astype(np.int64)
        safe = (queues.covered.take(leaves, axis=1) & (pod_table.charges.take(entries, axis=1) > 0)).any(
            axis=0
        )
        levels = np.where((spare + whole > 0) & ~safe, self._shares(leaves, -sizes).max(axis=0), -1)
        levels[active == 0] = inf
        kept = (levels >= share).nonzero()[0]
        kept = kept[(-levels[kept]).argsort()]
        return entries[kept], levels[kept]

    def _opened(self, entries: Ints, shapes: Ints) -> tuple[Floats, Ints]:
        """By number of pods and group of shapes: the slots that open when the first so many have gone."""
        nodes = self._state.nodes
        turns, columns, before, after = self._pod_table.leave_in_turn(nodes.physical - nodes.held, entries)
        gains, groups = self._state.indexes.free_slots.gains(columns, before, after, shapes)
        opened = np.zeros((len(entries) + 1, gains.shape[1]))
        opened[turns + 1] = gains
        return opened.cumsum(axis=0), groups

    def _opened_by_leaf(self, own: Ints, others: Ints, shapes: Ints) -> tuple[Floats, Ints]:
        """By leaf and group of shapes: the most that its own pods add, whichever of the others go."""
        pod_table, nodes = self._pod_table, self._state.nodes
        queue, column = (pod_table.facts[row].take(own).astype(np.int64) for row in (fact.QUEUE, fact.NODE))
        pairs, pair_of = np.unique(queue * nodes.width + column, return_inverse=True)
        leaves, columns = np.divmod(pairs, nodes.width)
        room = nodes.physical - nodes.held
        before = room.take(columns, axis=1)
        pod_table.give_back(room, others)
        after = room.take(columns, axis=1)
        for row, requests in enumerate(pod_table.requests):
            np.add.at(after[row], pair_of, requests.take(own))
        firsts = np.append(0, (leaves[1:] != leaves[:-1]).nonzero()[0] + 1)
        gains, groups = self._state.indexes.free_slots.gains(columns, before, after, shapes)
        opened = np.zeros((len(self._state.accounts.all), gains.shape[1]))
        opened[leaves[firsts]] = np.add.reduceat(gains, firsts)
        return opened, groups
