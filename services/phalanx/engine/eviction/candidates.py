"""Bounds on what `Grounds.against` will allow, which spare it most pods and most hopeless units."""

from dataclasses import dataclass
from math import inf

import numpy as np

from phalanx.engine.eviction.grounds import Grounds, Reclaim
from phalanx.engine.state.accounts import ROUNDING
from phalanx.engine.state.demand import Ask
from phalanx.engine.state.indexes import pod_table as fact
from phalanx.engine.state.room import Floats, Ints, Mask
from phalanx.engine.state.state import State
from phalanx.model.pods.resources import PODS, is_device
from phalanx.model.scheduling.plans import Ground


@dataclass(frozen=True, slots=True)
class Candidates:
    """Entries of the pod table that might be evicted: as surplus, with their whole job, or both."""

    entries: Ints
    surplus: Mask
    whole: Mask


class Reach:
    def __init__(self, state: State, grounds: Grounds) -> None:
        self._state = state
        self._grounds = grounds
        self._slack = {each.branch: _slack(state, each) for each in grounds.reclaims}
        self._most: dict[str, float] = {}

    def could_free(self, ask: Ask) -> bool:
        """A quick test by totals."""
        if self._grounds.loans or any(shape.claimed.claims for shape in ask.shapes):
            return True
        return all(amount <= self._most_of(name) for name, amount in ask.requests)

    def candidates(self) -> Candidates:
        state, grounds = self._state, self._grounds
        table, own = state.indexes.pod_table.refresh(), grounds.rights.leaf
        is_reached = np.zeros(len(state.accounts.all), np.bool_)
        is_reached[[leaf.number for leaf in grounds.by_leaf]] = True
        is_reached[own.number] = bool(grounds.outranked)
        entries = table.in_queues(is_reached)
        if lent := [entry for job_id in grounds.loans for entry in table.entries[state.runs[job_id]]]:
            entries = np.union1d(entries, lent)
        queue, priority, started_at, spare, goes_whole = (
            table.facts[row].take(entries)
            for row in (fact.QUEUE, fact.PRIORITY, fact.STARTED_AT, fact.SPARE, fact.WHOLE)
        )
        queue, seasoned = queue.astype(np.int64), started_at <= grounds.seasoned_until
        surplus = whole = (queue == own.number) & (priority < grounds.rights.priority) & seasoned
        if lent:
            surplus = whole = whole | np.isin(entries, lent)
        if grounds.reclaims:
            slack, safe, on_guarantee = self._by_leaf()
            requests, slack = table.charges.take(entries, axis=1), slack.take(queue, axis=1)
            exposed = (seasoned | on_guarantee[queue]) & ~(safe.take(queue, axis=1) & (requests > 0)).any(
                axis=0
            )
            surplus = surplus | (exposed & (requests <= slack).any(axis=0))
            whole = whole | (exposed & (table.job_requests.take(entries, axis=1) <= slack).any(axis=0))
        surplus, whole = surplus & (spare > 0), whole & (goes_whole > 0)
        kept = surplus | whole
        return Candidates(entries[kept], surplus[kept], whole[kept])

    def _most_of(self, resource: str) -> float:
        if resource not in self._most:
            most = self._state.indexes.idle(resource) + sum(use[resource] for use in self._grounds.outranked)
            if self._state.catalog.has_claims and is_device(resource):
                most = inf  # A claim may take more of a node than its queue is charged.
            for branch, slack in self._slack.items():
                most += slack[resource] if len(slack) == 1 and resource in slack else branch.used[resource]
            self._most[resource] = most
        return self._most[resource]

    def _by_leaf(self) -> tuple[Floats, Mask, Mask]:
        """By resource and leaf: the slack, and whether asking for it is safe. By leaf: on `guarantee`."""
        rows, own = self._state.nodes.resources, self._grounds.rights.leaf
        slack = np.full((len(rows), len(self._state.accounts.all)), -inf)
        safe, on_guarantee = np.zeros(slack.shape, np.bool_), np.zeros(slack.shape[1], np.bool_)
        for leaf, reclaim in self._grounds.by_leaf.items():
            on_guarantee[leaf.number] = reclaim.ground is Ground.GUARANTEE
            for resource, amount in self._slack[reclaim.branch].items():
                slack[rows[resource], leaf.number] = amount
            for queue in leaf.below_fork(own):
                for resource in rows.keys() & queue.covered():
                    safe[rows[resource], leaf.number] = True
        return slack, safe, on_guarantee


def _slack(state: State, reclaim: Reclaim) -> dict[str, float]:
    """The rival keeps the asker's share if it loses at most this much of any one of these resources."""
    if not reclaim.share:
        return {PODS: inf}
    limits = state.accounts.left_below(reclaim.branch, reclaim.share * (1 - ROUNDING))
    return {name: -left for name, left in limits.items() if left <= 0}
