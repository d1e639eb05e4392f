"""An upper bound on the room that eviction could give each of many buckets, found for all of them at once."""

from math import inf

import numpy as np

from phalanx.engine import census as fact
from phalanx.engine.ceilings import distinct
from phalanx.engine.nodes import Floats, Ints, Mask
from phalanx.engine.state import State
from phalanx.model.resources import PODS

_CELLS_PER_SEARCH = 30_000
"""So many pairs of a pod and a kind cost as much as one search for victims that fails."""
_ROUNDING = 1e-9


class Supply:
    """Lines up the pods that `fairShare` or `priority` could take from anybody, most exposed first.

    A bucket can have at most the slots that open when all pods down to its own standing have gone.
    """

    def __init__(self, state: State) -> None:
        self._state = state
        self._census = state.census.refresh()
        accounts, rows = state.accounts.all, state.nodes.resources
        self._above: Floats = np.zeros((len(rows), len(accounts)))
        totals = np.full((len(rows), 1), inf)
        for resource, total in state.nodes.totals.items():
            if total and resource != PODS:
                totals[rows[resource]] = total
                self._above[rows[resource]] = [
                    each.used[resource] - each.min.get(resource, 0) for each in accounts
                ]
        self._scale = totals * [account.weight for account in accounts]
        self._covered = np.zeros(self._above.shape, np.bool_)
        for account in accounts:
            for resource in rows.keys() & account.covered():
                self._covered[rows[resource], account.number] = True
        depth = max(len(account.path) for account in accounts)
        self._paths: Ints = np.array(
            [
                [account.path[min(up, len(account.path) - 1)].number for account in accounts]
                for up in range(depth)
            ]
        )

    def could_serve(self, buckets: Ints, outranking: Mask) -> Mask:
        """For roster entries that are not guaranteed. `outranking` marks those with a `priority` ground."""
        state, roster, facts = self._state, self._state.roster, self._census.facts
        leaves = roster.leaves[buckets]
        shares = self._shares(leaves, roster.requests.take(buckets, axis=1)).min(axis=0) * (1 - _ROUNDING)
        if not (state.policy.reclaim.enabled and state.policy.reclaim.fair_share):
            shares[:] = inf
        entries, levels = self._exposed(float(shares.min()))
        highest = np.full(len(state.accounts.all), -inf)
        np.maximum.at(highest, leaves[outranking], roster.priorities[buckets[outranking]])
        own = self._census.in_queues((highest > -inf).nonzero()[0].tolist())
        own = own[facts[fact.PRIORITY].take(own) < highest[facts[fact.QUEUE].take(own).astype(np.int64)]]
        kinds, numbers = distinct(roster.kinds.take(buckets, axis=1))
        reach = (-levels).searchsorted(-shares, "right")
        cuts = np.sort(np.append(reach, 0))
        cost = cuts * len(kinds) + _CELLS_PER_SEARCH * np.arange(len(cuts))[::-1]
        entries = entries[: cuts[cost.argmin()]]
        opened, groups = self._opened(entries, kinds)
        slots = (
            state.ceilings.counts()[kinds][numbers] + opened[np.minimum(reach, len(entries)), groups[numbers]]
        )
        if len(own) * len(kinds) > 4 * _CELLS_PER_SEARCH * np.count_nonzero(outranking):
            slots[:, outranking] = inf
        elif len(own):
            opened, groups = self._opened_by_leaf(own, entries, kinds)
            slots += opened[leaves, groups[numbers]] * outranking
        served: Mask = (slots >= roster.counts.take(buckets, axis=1)).all(axis=0) | (reach > len(entries))
        return served

    def _shares(self, leaves: Ints, change: Floats) -> Floats:
        """By height in the tree: the share of each leaf's ancestor after its change."""
        return np.array(
            [
                ((self._above.take(up, axis=1) + change) / self._scale.take(up, axis=1)).max(
                    axis=0, initial=0
                )
                for up in self._paths.take(leaves, axis=1)
            ]
        )

    def _exposed(self, share: float) -> tuple[Ints, Floats]:
        """Pods whose queue keeps this share without them, with the share that it keeps. Leaving pods lead."""
        state, census = self._state, self._census
        giving = [
            leaf.number
            for leaf in state.accounts.leaves.values()
            if any(leaf.leaving.values()) or any(state.accounts.level(queue) >= share for queue in leaf.path)
        ]
        entries = census.in_queues(giving)
        queue, active, spare, minimum = (
            census.facts[row].take(entries) for row in (fact.QUEUE, fact.ACTIVE, fact.SPARE, fact.MINIMUM)
        )
        sizes = np.where(
            spare > 0, census.requests.take(entries, axis=1), census.job_requests.take(entries, axis=1)
        )
        leaves = queue.astype(np.int64)
        safe = (self._covered.take(leaves, axis=1) & (census.requests.take(entries, axis=1) > 0)).any(axis=0)
        levels = np.where((spare + minimum > 0) & ~safe, self._shares(leaves, -sizes).max(axis=0), -1)
        levels[active == 0] = inf
        kept = (levels >= share).nonzero()[0]
        kept = kept[(-levels[kept]).argsort()]
        return entries[kept], levels[kept]

    def _opened(self, entries: Ints, kinds: Ints) -> tuple[Floats, Ints]:
        """By number of pods and group of kinds: the slots that open when the first so many have gone."""
        nodes = self._state.nodes
        turns, columns, before, after = self._census.leave_in_turn(nodes.physical - nodes.held, entries)
        gains, groups = self._state.ceilings.gains(columns, before, after, kinds)
        opened = np.zeros((len(entries) + 1, gains.shape[1]))
        opened[turns + 1] = gains
        return opened.cumsum(axis=0), groups

    def _opened_by_leaf(self, own: Ints, others: Ints, kinds: Ints) -> tuple[Floats, Ints]:
        """By leaf and group of kinds: the most that its own pods add, whichever of the others go."""
        census, nodes = self._census, self._state.nodes
        queue, column = (census.facts[row].take(own).astype(np.int64) for row in (fact.QUEUE, fact.NODE))
        pairs, pair_of = np.unique(queue * nodes.width + column, return_inverse=True)
        leaves, columns = np.divmod(pairs, nodes.width)
        room = nodes.physical - nodes.held
        before = room.take(columns, axis=1)
        census.give_back(room, others)
        after = room.take(columns, axis=1)
        for row, requests in enumerate(census.requests):
            np.add.at(after[row], pair_of, requests.take(own))
        firsts = np.append(0, (leaves[1:] != leaves[:-1]).nonzero()[0] + 1)
        gains, groups = self._state.ceilings.gains(columns, before, after, kinds)
        opened = np.zeros((len(self._state.accounts.all), gains.shape[1]))
        opened[leaves[firsts]] = np.add.reduceat(gains, firsts)
        return opened, groups
