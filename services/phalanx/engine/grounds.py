"""Who may evict whom."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import inf

import numpy as np

from phalanx.engine import census as fact
from phalanx.engine.accounts import Account
from phalanx.engine.demand import Ask
from phalanx.engine.fit import Unit
from phalanx.engine.nodes import Floats, Ints, Mask
from phalanx.engine.runs import Pod, Run
from phalanx.engine.state import State
from phalanx.model.plans import Ground
from phalanx.model.resources import PODS

Changes = Mapping[Account, Mapping[str, int]]
"""How the victims chosen so far change each queue's use."""
Fork = tuple[Account, Ground, float]
"""The asker's branch where it has rivals, its ground against them, and its share (zero on `guarantee`)."""
Rights = tuple[Account, float, int | None, tuple[Fork, ...]]
"""The asker's leaf, the priority below which it evicts there, the head whose loans it calls in, its forks."""
_ROUNDING = 1e-9
_GUARANTEE, _FAIR_SHARE = Ground.GUARANTEE, Ground.FAIR_SHARE


@dataclass(frozen=True, slots=True)
class Claim:
    """The asker's right to reclaim from one branch at a fork of the tree."""

    ground: Ground
    branch: Account
    share: float
    """Of the asker's own branch, with its unit counted. Zero on `guarantee`."""
    slack: Mapping[str, float]
    """The branch keeps that share if it loses at most this much of any one of these resources."""


@dataclass(frozen=True, slots=True)
class Candidates:
    """Census entries that might be evicted: as surplus, with their whole job, or both."""

    entries: Ints
    surplus: Mask
    whole: Mask


def fair_limits(state: State, account: Account, share: float) -> dict[str, float]:
    """How much more of each resource the queue may use before its share passes this one."""
    scale = share * account.weight * (1 + _ROUNDING)
    return {
        resource: account.min.get(resource, 0) + scale * total - account.used[resource]
        for resource, total in state.nodes.totals.items()
        if total and resource != PODS
    }


def rights_of(state: State, unit: Unit, ask: Ask, *, calls_in_loans: bool) -> Rights | None:
    """Only those that reach somebody. Guarantee and share are judged with the unit, before any eviction."""
    job, leaf, policy, accounts = unit.job, unit.account, state.policy, state.accounts
    cooling = job.id in state.cooling_since
    forks = []
    for own in leaf.path if policy.reclaim.enabled else ():
        if own.guarantees(ask.requests):
            ground, share = _GUARANTEE, 0.0
        elif policy.reclaim.fair_share and not cooling:
            ground, share = _FAIR_SHARE, accounts.share_with(own, dict(ask.requests))
        else:
            continue
        if accounts.highest_rival_level(own) >= share:
            forks.append((own, ground, share))
    outranks = not cooling and policy.preemption.enabled and job.gang.may_preempt
    outranks = outranks and min(leaf.priorities, default=inf) < job.priority
    lender = job.id if calls_in_loans and not cooling and job.id in state.loans.by_head else None
    if not (outranks or forks) and lender is None:
        return None
    return leaf, job.priority if outranks else -inf, lender, tuple(forks)


def _claims(state: State, forks: Sequence[Fork]) -> Iterator[Claim]:
    accounts = state.accounts
    for own, ground, share in forks:
        for rival in accounts.by_level(own.parent):
            if accounts.level(rival) < share:
                break
            if rival is not own:
                limits = fair_limits(state, rival, share * (1 - 2 * _ROUNDING)) if share else {PODS: -inf}
                yield Claim(ground, rival, share, {name: -left for name, left in limits.items() if left <= 0})


class Grounds:
    """Whom a unit with these rights may evict. Valid until a pod or a node changes."""

    def __init__(self, state: State, rights: Rights, now: float) -> None:
        self._state = state
        self._leaf, self._priority, lender, forks = rights
        shield = state.policy.preemption.min_runtime_seconds
        self._shielded_after = now - shield if shield else inf
        self._outranked = [use for lower, use in self._leaf.priorities.items() if lower < self._priority]
        self._loans = {} if lender is None else state.loans.by_head[lender]
        self._claims = list(_claims(state, forks))
        self._by_leaf: dict[Account, Claim] = {}
        self._most: dict[str, float] = {}
        self.reach_beyond_loans = bool(self._outranked or self._claims)

    def could_free(self, ask: Ask) -> bool:
        """A quick test by totals, which most hopeless units fail."""
        if ask.unsupported:
            return False
        return bool(self._loans) or all(amount <= self._most_of(name) for name, amount in ask.requests)

    def _most_of(self, resource: str) -> float:
        if resource not in self._most:
            most = self._state.idle(resource) + sum(use[resource] for use in self._outranked)
            for claim in self._claims:
                only_this = len(claim.slack) == 1 and resource in claim.slack
                most += claim.slack[resource] if only_this else claim.branch.used[resource]
            self._most[resource] = most
        return self._most[resource]

    def candidates(self) -> Candidates:
        """A superset of the victims that `against` will allow, found in vector steps."""
        state, own, census = self._state, self._leaf, self._state.census.refresh()
        slack, safe, on_guarantee = self._reach()
        lent = [entry for job_id in self._loans for entry in census.entries[state.runs[job_id]]]
        entries = census.in_queues(
            [*(leaf.number for leaf in self._by_leaf), *[own.number] * bool(self._outranked)]
        )
        if lent:
            entries = np.union1d(entries, lent)
        queue, priority, started_at, spare, minimum = (
            census.facts[row].take(entries)
            for row in (fact.QUEUE, fact.PRIORITY, fact.STARTED_AT, fact.SPARE, fact.MINIMUM)
        )
        queue, seasoned = queue.astype(np.int64), started_at <= self._shielded_after
        surplus = whole = (
            (queue == own.number) & (priority < self._priority) & seasoned & bool(self._outranked)
        )
        if lent:
            surplus = whole = whole | np.isin(entries, lent)
        if self._claims:
            requests, slack = census.requests.take(entries, axis=1), slack.take(queue, axis=1)
            exposed = (seasoned | on_guarantee[queue]) & ~(safe.take(queue, axis=1) & (requests > 0)).any(
                axis=0
            )
            surplus = surplus | (exposed & (requests <= slack).any(axis=0))
            whole = whole | (exposed & (census.job_requests.take(entries, axis=1) <= slack).any(axis=0))
        surplus = surplus & (spare > 0)
        whole = whole & ((minimum > 0) if state.policy.preemption.whole_gangs else (minimum == 1))
        kept = surplus | whole
        return Candidates(entries[kept], surplus[kept], whole[kept])

    def against(
        self,
        run: Run,
        freed: Mapping[str, int],
        unit: Sequence[Pod],
        size: Mapping[str, int],
        changes: Changes,
    ) -> Ground | None:
        """The ground for taking this much from a job. `unit`, of `size`, goes last: a pod, or the minimum."""
        lent = self._loans.get(run.job.id)
        is_loan = lent is not None and any(pod.slot in lent for pod in unit)
        seasoned = (run.started_at or 0) <= self._shielded_after
        if run.account is self._leaf:
            if is_loan:
                return Ground.BACKFILL
            outranks = self._outranked and seasoned and run.job.priority < self._priority
            return Ground.PRIORITY if outranks else None
        claim = self._by_leaf.get(run.account)
        if not (claim or is_loan):
            return None
        for account in run.account.below_fork(self._leaf):
            if _is_guaranteed(account, size, freed, changes.get(account, {})):
                return None
        if is_loan or claim is None:
            return Ground.BACKFILL
        if claim.ground is _FAIR_SHARE:
            after = dict(changes.get(claim.branch, ()))
            for name, amount in freed.items():
                after[name] = after.get(name, 0) - amount
            if not seasoned or self._state.accounts.share_with(claim.branch, after) < claim.share:
                return None
        return claim.ground

    def _reach(self) -> tuple[Floats, Mask, Mask]:
        """By resource and leaf: the slack, and whether asking for it is safe. By leaf: on `guarantee`."""
        rows = self._state.nodes.resources
        shape = (len(rows), len(self._state.accounts.all))
        slack, safe, on_guarantee = (
            np.full(shape, -inf),
            np.zeros(shape, np.bool_),
            np.zeros(shape[1], np.bool_),
        )
        for claim in self._claims:
            for leaf, covered in _reclaimable_leaves(claim.branch, ()):
                self._by_leaf[leaf] = claim
                on_guarantee[leaf.number] = claim.ground is Ground.GUARANTEE
                for resource, amount in claim.slack.items():
                    slack[rows[resource], leaf.number] = amount
                for resource in rows.keys() & covered:
                    safe[rows[resource], leaf.number] = True
        return slack, safe, on_guarantee


def _is_guaranteed(
    account: Account, unit: Mapping[str, int], freed: Mapping[str, int], change: Mapping[str, int]
) -> bool:
    """After the earlier victims and its job's surplus have gone. Room that is only held does not count."""
    before = {}
    for name in account.min:
        if name in unit:
            before[name] = change.get(name, 0) - freed.get(name, 0) + unit[name] - account.held[name]
    return account.guarantees(unit.items(), before)


def _reclaimable_leaves(
    account: Account, covered: tuple[str, ...]
) -> Iterator[tuple[Account, tuple[str, ...]]]:
    """Each with the resources named by the queues on the way down that are wholly within their min."""
    if not account.reclaimable:
        return
    covered += account.covered()
    if account.priorities:
        yield account, covered
    for child in account.children:
        yield from _reclaimable_leaves(child, covered)
