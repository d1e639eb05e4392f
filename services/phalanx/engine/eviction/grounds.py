"""Who may evict whom."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import inf
from typing import NamedTuple, Protocol

from phalanx.engine.eviction.protection import seasoned_until
from phalanx.engine.placement.shortness import is_guaranteed, short_resources
from phalanx.engine.placement.units import Unit
from phalanx.engine.state.accounts import Account
from phalanx.engine.state.demand import Ask
from phalanx.engine.state.runs import Pod, Run, requests_of
from phalanx.engine.state.state import State
from phalanx.model.scheduling.plans import Ground

Changes = Mapping[Account, Mapping[str, int]]
"""How the victims chosen so far change each queue's use."""
_GUARANTEE, _FAIR_SHARE = Ground.GUARANTEE, Ground.FAIR_SHARE


class Fork(NamedTuple):
    """A queue over the asker that has rivals among its siblings."""

    own: Account
    ground: Ground
    share: float
    """With the unit counted. Zero on `guarantee`."""


class Rights(NamedTuple):
    """All that decides whom a unit may evict."""

    leaf: Account
    priority: float
    """It evicts lower ones in its own leaf."""
    lender: int | None
    """The head whose loans it calls in."""
    forks: tuple[Fork, ...]
    short: frozenset[str]
    """The resources on which victims are judged guaranteed."""


@dataclass(frozen=True, slots=True)
class Reclaim:
    """The asker's right to reclaim from one branch at a fork of the tree."""

    ground: Ground
    branch: Account
    share: float


def rights_of(state: State, unit: Unit, ask: Ask, *, calls_in_loans: bool) -> Rights | None:
    """Only those that reach somebody. Guarantee and share are judged with the unit, before any eviction."""
    job, leaf, policy, accounts = unit.job, unit.account, state.policy, state.accounts
    cooling = job.id in state.memory.cooling_since
    forks = []
    for own in leaf.path if policy.reclaim.enabled else ():
        if is_guaranteed(state, unit, ask, own):
            ground, share = _GUARANTEE, 0.0
        elif policy.reclaim.fair_share and not cooling:
            ground, share = _FAIR_SHARE, accounts.share_with(own, dict(ask.requests))
        else:
            continue
        if accounts.highest_rival_level(own) >= share:
            forks.append(Fork(own, ground, share))
    outranks = not cooling and policy.preemption.enabled and job.gang.may_preempt
    outranks = outranks and min(leaf.priorities, default=inf) < job.priority
    lender = job.id if calls_in_loans and not cooling and job.id in state.memory.loans.by_head else None
    if not (outranks or forks) and lender is None:
        return None
    short = short_resources(state, unit, ask)
    return Rights(leaf, job.priority if outranks else -inf, lender, tuple(forks), short)


class Judge(Protocol):
    def against(
        self,
        run: Run,
        freed: Mapping[str, int],
        unit: Sequence[Pod],
        size: Mapping[str, int],
        changes: Changes,
    ) -> Ground | None: ...


class Grounds:
    """Whom a unit with these rights may evict. Valid until a pod or a node changes."""

    def __init__(self, state: State, rights: Rights, now: float) -> None:
        self._state = state
        self.rights = rights
        self.seasoned_until = seasoned_until(state.policy, now)
        self.outranked = [use for lower, use in rights.leaf.priorities.items() if lower < rights.priority]
        self.loans = {} if rights.lender is None else state.memory.loans.by_head[rights.lender]
        self.reclaims = list(_reclaims(state, rights.forks))
        self.reach_beyond_loans = bool(self.outranked or self.reclaims)

    @cached_property
    def by_leaf(self) -> dict[Account, Reclaim]:
        return {leaf: each for each in self.reclaims for leaf in _reclaimable_leaves(each.branch)}

    def against(
        self,
        run: Run,
        freed: Mapping[str, int],
        unit: Sequence[Pod],
        size: Mapping[str, int],
        changes: Changes,
    ) -> Ground | None:
        """The ground for taking this much from a job. `unit`, of `size`, goes last: a pod, or the minimum."""
        lent = self.loans.get(run.job.id)
        is_loan = lent is not None and any(pod.slot in lent for pod in unit)
        seasoned = (run.started_at or 0) <= self.seasoned_until
        if run.account is self.rights.leaf:
            if is_loan:
                return Ground.BACKFILL
            outranks = seasoned and run.job.priority < self.rights.priority
            return Ground.PRIORITY if outranks else None
        reclaim = self.by_leaf.get(run.account)
        if not (reclaim or is_loan):
            return None
        for account in run.account.below_fork(self.rights.leaf):
            if is_within_guarantee(account, size, freed, changes.get(account, {}), self.rights.short):
                return None
        if is_loan or reclaim is None:
            return Ground.BACKFILL
        if reclaim.ground is _FAIR_SHARE:
            after = dict(changes.get(reclaim.branch, ()))
            # The room that is kept for its repair goes with it.
            for name, amount in (*freed.items(), *requests_of(run.kept).items()):
                after[name] = after.get(name, 0) - amount
            if not seasoned or self._state.accounts.share_with(reclaim.branch, after) < reclaim.share:
                return None
        return reclaim.ground


def is_within_guarantee(
    account: Account,
    unit: Mapping[str, int],
    freed: Mapping[str, int],
    change: Mapping[str, int],
    short: frozenset[str],
) -> bool:
    """After the earlier victims and its job's surplus have gone. Room that is only held does not count."""
    before = {}
    for name in account.min:
        if name in unit:
            before[name] = change.get(name, 0) - freed.get(name, 0) + unit[name] - account.held[name]
    return account.guarantees(unit.items(), before, short)


def _reclaims(state: State, forks: Sequence[Fork]) -> Iterator[Reclaim]:
    """Against the rivals that could give anything and keep the asker's share."""
    accounts = state.accounts
    for own, ground, share in forks:
        for rival in accounts.by_level(own.parent):
            if accounts.level(rival) < share:
                break
            if rival is not own:
                yield Reclaim(ground, rival, share)


def reclaimable_from(leaf: Account, asker: Account) -> bool:
    return all(queue.reclaimable for queue in leaf.below_fork(asker))


def _reclaimable_leaves(account: Account) -> Iterator[Account]:
    if account.reclaimable:
        if account.priorities:
            yield account
        for child in account.children:
            yield from _reclaimable_leaves(child)
