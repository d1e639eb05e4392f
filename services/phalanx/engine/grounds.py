"""Who may evict whom."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import inf

import numpy as np

from phalanx.engine import census as fact
from phalanx.engine.accounts import Account
from phalanx.engine.demand import Ask
from phalanx.engine.fit import Unit
from phalanx.engine.nodes import Floats, Mask
from phalanx.engine.runs import Pod, Run
from phalanx.engine.state import State
from phalanx.model.plans import Ground
from phalanx.model.resources import PODS

Changes = Mapping[Account, Counter[str]]
"""How the victims chosen so far change each queue's use."""
_NO_CHANGE: Counter[str] = Counter()


@dataclass(frozen=True, slots=True)
class Claim:
    """The asker's right to reclaim from one branch at a fork of the tree."""

    ground: Ground
    branch: Account
    share: float
    """Of the asker's own branch, with its unit counted."""


def may_outrank(state: State, leaf: Account, priority: int) -> bool:
    return state.policy.preemption.enabled and any(lower < priority for lower in leaf.priorities)


def claims(state: State, leaf: Account, ask: Ask, *, cooling: bool) -> Iterator[Claim]:
    reclaim, accounts = state.policy.reclaim, state.accounts
    for own in leaf.path if reclaim.enabled else ():
        rivals = own.parent.children if own.parent else accounts.top
        if len(rivals) == 1:
            continue
        if own.guarantees(ask.requests):
            ground, share = Ground.GUARANTEE, 0.0
        elif reclaim.fair_share and not cooling:
            ground, share = Ground.FAIR_SHARE, accounts.share_with(own, dict(ask.requests))
        else:
            continue
        for rival in rivals:
            if rival is not own and accounts.share(rival) >= share and rival.used[PODS]:
                yield Claim(ground, rival, share)


class Grounds:
    """The rights of one unit. Its guarantee and share are judged here, before any eviction."""

    def __init__(self, state: State, unit: Unit, ask: Ask, now: float, *, calls_in_loans: bool) -> None:
        self._state = state
        self._unit = unit
        job = unit.job
        cooling = job.id in state.cooling_since
        self._shielded_after = now - (state.policy.preemption.min_runtime_seconds or -inf)
        self.outranks = (
            not cooling and job.gang.may_preempt and may_outrank(state, unit.account, job.priority)
        )
        self.loans = state.loans.by_head.get(job.id, {}) if calls_in_loans and not cooling else {}
        self.claims = list(claims(state, unit.account, ask, cooling=cooling))
        self._by_leaf: dict[Account, Claim] = {}

    @property
    def reach_beyond_loans(self) -> bool:
        return bool(self.outranks or self.claims)

    def could_free(self, ask: Ask) -> bool:
        """A quick test by totals, which most hopeless units fail."""
        if not (self.loans or self.reach_beyond_loans) or any(
            kind.shape.unsupported for kind, _ in ask.parts
        ):
            return False
        return all(amount <= self._state.idle(name) + self._most_freed(name) for name, amount in ask.requests)

    def _most_freed(self, resource: str) -> float:
        """An upper bound on how much of the resource these grounds can free."""
        if self.loans:
            return inf
        most: float = self._unit.account.used[resource] if self.outranks else 0
        for claim in self.claims:
            slack = self._slack(claim)
            most += slack[resource] if slack.keys() == {resource} else claim.branch.used[resource]
        return most

    def candidates(self) -> tuple[Mask, Mask]:
        """The census entries that might go as surplus, and those that might go with their whole job."""
        state, census = self._state, self._state.census.refresh()
        facts = census.facts
        queue = facts[fact.QUEUE].astype(np.int64)
        seasoned = facts[fact.STARTED_AT] <= self._shielded_after
        surplus = np.zeros(len(queue), np.bool_)
        if self.outranks:
            surplus = (queue == self._unit.account.number) & (facts[fact.PRIORITY] < self._unit.job.priority)
            surplus &= seasoned
        for job_id in self.loans:
            surplus[census.entries[state.runs[job_id]]] = True
        whole = surplus.copy()
        if self.claims:
            slack, safe, guaranteed = self._reach()
            near = ((slack > -inf).any(axis=0)[queue] & (seasoned | guaranteed[queue])).nonzero()[0]
            slack, safe = slack[:, queue[near]], safe[:, queue[near]]
            for mask, sizes in ((surplus, census.requests[:, near]), (whole, census.job_requests[:, near])):
                mask[near] |= (sizes <= slack).any(axis=0) & ~(safe & (census.requests[:, near] > 0)).any(
                    axis=0
                )
        largest = inf if state.policy.preemption.whole_gangs else 1
        whole &= (facts[fact.MINIMUM] > 0) & (facts[fact.MINIMUM] <= largest)
        return surplus & (facts[fact.SPARE] > 0), whole

    def against(self, run: Run, pods: Sequence[Pod], unit: Sequence[Pod], changes: Changes) -> Ground | None:
        """The ground for evicting `pods`, of which `unit` goes last: a surplus pod, or the job's minimum."""
        asker = self._unit
        if run.job.id == asker.job.id:
            return None
        lent = self.loans.get(run.job.id)
        is_loan = lent is not None and any(pod.slot in lent for pod in unit)
        seasoned = (run.started_at or 0) <= self._shielded_after
        if run.account is asker.account:
            if is_loan:
                return Ground.BACKFILL
            return (
                Ground.PRIORITY
                if self.outranks and seasoned and run.job.priority < asker.job.priority
                else None
            )
        claim = self._by_leaf.get(run.account)
        if not (claim or is_loan):
            return None
        freed, last = requests_of(pods), requests_of(unit)
        for account in run.account.below_fork(asker.account):
            change = changes.get(account, _NO_CHANGE)
            before = {resource: change[resource] - freed[resource] + last[resource] for resource in last}
            if account.guarantees(tuple(last.items()), before):
                return None
        if is_loan or claim is None:
            return Ground.BACKFILL
        if claim.ground is Ground.FAIR_SHARE:
            change = changes.get(claim.branch, _NO_CHANGE)
            after = {
                resource: change[resource] - freed[resource] for resource in change.keys() | freed.keys()
            }
            if not seasoned or self._state.accounts.share_with(claim.branch, after) < claim.share:
                return None
        return claim.ground

    def _slack(self, claim: Claim) -> dict[str, float]:
        """The branch keeps the asker's share if it loses at most this much of any one of these resources."""
        if not claim.share:
            return {}
        branch, slack = claim.branch, {}
        for resource, total in self._state.nodes.totals.items():
            keeps = branch.min.get(resource, 0) + claim.share * branch.weight * total * (1 - 1e-9)
            if total and resource != PODS and branch.used[resource] >= keeps:
                slack[resource] = branch.used[resource] - keeps
        return slack

    def _reach(self) -> tuple[Floats, Mask, Mask]:
        """By resource and leaf: the slack, and whether asking for it makes a unit safe. By leaf: on guarantee."""
        rows = self._state.nodes.resources
        shape = (len(rows), len(self._state.accounts.all))
        slack, safe, guaranteed = (
            np.full(shape, -inf),
            np.zeros(shape, np.bool_),
            np.zeros(shape[1], np.bool_),
        )
        for claim in self.claims:
            allowance = self._slack(claim) if claim.share else {PODS: inf}
            for leaf, covered in _reclaimable_leaves(claim.branch, ()):
                self._by_leaf[leaf] = claim
                guaranteed[leaf.number] = claim.ground is Ground.GUARANTEE
                for resource, amount in allowance.items():
                    slack[rows[resource], leaf.number] = amount
                for resource in rows.keys() & covered:
                    safe[rows[resource], leaf.number] = True
        return slack, safe, guaranteed


def requests_of(pods: Sequence[Pod]) -> Counter[str]:
    total: Counter[str] = Counter()
    for pod in pods:
        for resource, amount in pod.kind.shape.requests:
            total[resource] += amount
    return total


def _reclaimable_leaves(
    account: Account, covered: tuple[str, ...]
) -> Iterator[tuple[Account, tuple[str, ...]]]:
    """Each with the resources named by the queues on the way down that are wholly within their min."""
    if not account.reclaimable:
        return
    if all(account.used[resource] <= least for resource, least in account.min.items()):
        covered += tuple(account.min)
    if account.priorities:
        yield account, covered
    for child in account.children:
        yield from _reclaimable_leaves(child, covered)
