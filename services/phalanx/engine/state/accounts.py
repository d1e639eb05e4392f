"""What each queue uses, and what follows from it: its share, its guarantee and its caps."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from fractions import Fraction
from math import inf
from weakref import WeakValueDictionary

from phalanx.engine.state.amounts import Counts, counted
from phalanx.engine.state.journal import Journal
from phalanx.model.jobs.gangs import Job, Presence
from phalanx.model.pods.resources import PODS, Amount, untyped
from phalanx.model.scheduling.budgets import Period
from phalanx.model.scheduling.queues import PerUser, Queue, QueueTree

Use = defaultdict[str, int]

ROUNDING = 1e-9
"""The margin by which a bound on shares errs on the safe side."""
_HELD, _LEAVING = Presence.HELD, Presence.LEAVING


class Account:
    """A queue, with all below it."""

    def __init__(
        self,
        queue: Queue,
        least: Mapping[str, Amount],
        parent: "Account | None",
        number: int,
        ranking: "list[Account]",
        changes: "Journal[Account]",
    ) -> None:
        self.name = queue.name
        self.number = number
        self.min = dict(counted(least.items()))
        self.max = dict(counted(queue.max.items()))
        self.weight = queue.weight
        self.parent = parent
        self.children: list[Account] = []
        self.path: tuple[Account, ...] = (self, *parent.path) if parent else (self,)
        """This queue, then its ancestors."""
        self.capped = tuple(account for account in self.path if account.max)
        self.title = f'the queue "{queue.name}"'
        self.per_user = queue.per_user
        hours, self.period = (
            (queue.budget.resource_hours, queue.budget.period) if queue.budget else ({}, Period.DAY)
        )
        self.budget = dict(counted((name, 3600 * amount) for name, amount in hours.items()))
        self.budgeted = tuple(account for account in self.path if account.budget)
        named = *self.min, *self.max, *self.budget, *(queue.per_user.max if queue.per_user else ())
        self.names_types: bool = any(name != untyped(name) for name in named) or bool(
            parent and parent.names_types
        )
        """Whether a min, a max or a budget over it names a device type."""
        self.minds_users: bool = bool(queue.per_user or (parent and parent.minds_users))
        self.reclaimable = queue.reclaimable
        self.takes_jobs = False
        self.used: Use = defaultdict(int)
        """By active and held pods."""
        self.held: Use = defaultdict(int)
        self.leaving: Use = defaultdict(int)
        self.overdue: Use = defaultdict(int)
        """The part of `leaving` that should have gone by now."""
        self.pledged: Use = defaultdict(int)
        """What admitted groups count for beyond their use."""
        self.unpreemptible: Use = defaultdict(int)
        """By jobs that are not preemptible."""
        self.priorities: dict[int, Use] = {}
        """In a leaf: by active preemptible pods, for each priority that has some."""
        self.units = 0
        """In a leaf: how many running jobs could lose a unit."""
        self.unit_amounts: defaultdict[str, dict[int, int]] = defaultdict(dict)
        """By resource: how many of those jobs have each amount of it in their smallest unit."""
        self.cached_share: float | None = None
        self.cached_level: float | None = None
        self.cached_smallest: Mapping[str, int] | None = None
        self.ranking: list[Account] = ranking
        """This queue and its siblings by level, highest first. Empty when it must be worked out anew."""
        self._changes = changes
        # Whole numbers, so that equal shares are equal floats.
        self.weight_ratio = Fraction(str(queue.weight)).as_integer_ratio()

    def above_min(self, resource: str) -> int:
        return self.used[resource] - self.min.get(resource, 0)

    def worth_a_share(self, total: int) -> float:
        """How much above its min makes a share of 1."""
        return total * self.weight

    def forget_share(self) -> None:
        for account in self.path:
            account.cached_share = account.cached_level = None
            account.ranking.clear()

    def book(self, job: Job, requests: Counts, presence: Presence, overdue: bool, count: int) -> None:
        """Charge so many of a job's pods to this leaf and the queues above it."""
        is_leaving, uses = presence is _LEAVING, []
        self._changes.note_one(self)
        for account in self.path:
            uses.append(account.leaving if is_leaving else account.used)
            if presence is _HELD:
                uses.append(account.held)
            elif is_leaving and overdue:
                uses.append(account.overdue)
        if not is_leaving:
            if not job.gang.preemptible:
                uses.append(self.unpreemptible)
            elif presence is not _HELD:
                if job.priority not in self.priorities:
                    self.priorities[job.priority] = defaultdict(int)
                uses.append(self.priorities[job.priority])
            self.forget_share()
        for use in uses:
            for resource, amount in requests:
                use[resource] += amount * count
        if count < 0 and job.priority in self.priorities and not any(self.priorities[job.priority].values()):
            del self.priorities[job.priority]

    def count_unit(self, size: Counts, step: int) -> None:
        self.units += step
        self._changes.note_one(self)
        for resource, amount in size:
            counts = self.unit_amounts[resource]
            counts[amount] = counts.get(amount, 0) + step
            if not counts[amount]:
                del counts[amount]
        for account in self.path:
            account.cached_smallest = account.cached_level = None
            account.ranking.clear()

    def smallest(self) -> Mapping[str, int]:
        """What any one eviction from here frees at least. Empty if nothing here can be reclaimed."""
        if self.cached_smallest is None:
            sizes = [size for child in self.children if (size := child.smallest())]
            if self.units:
                sizes.append(
                    {
                        resource: min(counts) if sum(counts.values()) == self.units else 0
                        for resource, counts in self.unit_amounts.items()
                    }
                )
            named = sizes[0] if sizes and self.reclaimable else {}
            if len(sizes) > 1:
                named = {name: min(size.get(name, 0) for size in sizes) for name in named}
            self.cached_smallest = named
        return self.cached_smallest

    def guarantees(
        self,
        requests: Collection[tuple[str, int]],
        change: Mapping[str, int] | None = None,
        short: Collection[str] = (),
    ) -> bool:
        """Whether a unit is guaranteed here. It is added to the use, unless `change` says how use changes.

        It is judged on the `short` resources alone, if it requests one of them that the min names.
        """
        named, least = False, self.min
        judged = [each for each in requests if each[0] in short and each[0] in least] if short else ()
        for resource, amount in judged or requests:
            if resource in least:
                added = amount if change is None else change.get(resource, 0)
                if self.used[resource] + added > least[resource]:
                    return False
                named = True
        return named

    def covered(self) -> tuple[str, ...]:
        """While it is wholly within its min, the resources named there: asking for one makes a unit safe."""
        within = all(self.used[resource] <= least for resource, least in self.min.items())
        return tuple(self.min) if within else ()

    def headroom(self, resource: str, *, later: bool = False) -> int:
        """What the cap leaves for a pod that starts now, or once leaving pods have gone."""
        left = self.max[resource] - self.used[resource]
        if later:
            return left - self.overdue[resource]
        return left - max(self.overdue[resource], self.leaving[resource] - self.held[resource])

    def below_fork(self, other: "Account") -> "tuple[Account, ...]":
        """This leaf and those of its ancestors that are not the other's. The last is its branch."""
        if self.parent is other.parent and self is not other:
            return (self,)
        return tuple(account for account in self.path if account not in other.path)


class User(Account):
    """One user's part of a queue. Its `max` is the queue's `perUser.max`."""

    def __init__(self, queue: Account, name: str) -> None:
        limits = queue.per_user or PerUser()
        super().__init__(Queue(queue.name, max=limits.max), {}, None, -1, [], Journal(1))
        self.title = (f'the user "{name}"' if name else "the unnamed user") + f" in {queue.title}"
        self.max_jobs = inf if limits.max_running_jobs is None else limits.max_running_jobs
        self.jobs: set[int] = set()
        """Those that have pods, or for which room is held."""


class Accounts:
    def __init__(self, tree: QueueTree, totals: Mapping[str, int], users_have_shares: bool = False) -> None:
        self.users_have_shares = users_have_shares
        self._users: WeakValueDictionary[tuple[Account, str], User] = WeakValueDictionary()
        self.tree = tree
        self.totals = totals
        self._shared: list[tuple[str, int]] | None = None
        self.changes = Journal[Account]()
        """The leaves whose use changed."""
        self.all: list[Account] = []
        self.top: list[Account] = []
        self.named: dict[str, Account] = {}
        self.leaves: dict[str, Account] = {}
        for name in sorted(tree.queues, key=lambda name: len(tree.path(name))):
            queue = tree.queues[name]
            account = self.named[name] = self._open(queue, tree.min(name), self.named.get(queue.parent or ""))
            if tree.is_leaf(name):
                account.takes_jobs = True
                self.leaves[name] = account
        self.budgeted = [account for account in self.all if account.budget]
        self.have_caps = any(account.max for account in self.all)
        self.have_terms = users_have_shares or any(each.budget or each.per_user for each in self.all)
        """Whether any queue tells like units apart by their users or time limits."""
        self.promises = {resource for account in self.all for resource, least in account.min.items() if least}
        self.promises_types = any(name != untyped(name) for name in self.promises)
        self.promised_jointly = {name for account in self.all if len(account.min) > 1 for name in account.min}
        """The resources that some min names beside others. Only of these does it matter which are short."""

    def leaf(self, name: str) -> Account:
        """Where a job is charged. A queue that is missing or no leaf gets a stand-in with no guarantee."""
        if name not in self.leaves:
            self.leaves[name] = self._open(Queue(name), {}, self.named.get(name))
        return self.leaves[name]

    def users(self, leaf: Account, name: str) -> tuple[User, ...]:
        """Where this user's jobs are charged besides, from the leaf upward. An unused one is forgotten."""
        if not (leaf.minds_users or self.users_have_shares):
            return ()
        return tuple(
            self._users.get((queue, name)) or self._users.setdefault((queue, name), User(queue, name))
            for queue in leaf.path
            if queue.per_user or (queue is leaf and self.users_have_shares)
        )

    def share(self, account: Account) -> float:
        if account.cached_share is None:
            account.cached_share = self.share_with(account, {})
        return account.cached_share

    def share_with(self, account: Account, change: Mapping[str, int]) -> float:
        """The largest fraction of the pool that it would use above its min, over its weight."""
        largest = 0.0
        top, bottom = account.weight_ratio
        for resource, total in self.shared():
            above = account.above_min(resource) + change.get(resource, 0)
            if above > 0 and (share := above * bottom / (total * top)) > largest:
                largest = share
        return largest

    def left_below(self, account: Account, share: float) -> dict[str, float]:
        """The inverse of `share_with`: how much more of each resource it may use and not pass this share."""
        return {
            name: share * account.worth_a_share(total) - account.above_min(name)
            for name, total in self.shared()
        }

    def shared(self) -> list[tuple[str, int]]:
        """The resources that count toward a share, with the pool's totals."""
        if self._shared is None:
            self._shared = [(name, total) for name, total in self.totals.items() if total and name != PODS]
        return self._shared

    def forget_shares(self) -> None:
        """After the totals have changed."""
        if self._shared is None:
            return
        self._shared = None
        self.changes.note_all()
        for account in self.all:
            account.cached_share = account.cached_level = None
            account.ranking.clear()

    def level(self, account: Account) -> float:
        """The highest share that the queue could have after losing a unit, or -1 if it has none to lose."""
        if account.cached_level is None:
            loss = {resource: -amount for resource, amount in account.smallest().items()}
            account.cached_level = self.share_with(account, loss) if loss else -1
        return account.cached_level

    def by_level(self, parent: Account | None) -> list[Account]:
        siblings = parent.children if parent else self.top
        ranking = siblings[0].ranking
        if not ranking:
            ranking += sorted(siblings, key=self.level, reverse=True)
        return ranking

    def highest_rival_level(self, account: Account) -> float:
        """The highest share that a sibling could keep after giving, or -1 if none might give."""
        if len(account.parent.children if account.parent else self.top) == 1:
            return -1
        ranking = account.ranking or self.by_level(account.parent)
        return self.level(ranking[ranking[0] is account])

    def unpromised(self, resource: str) -> int:
        """The part of the pool that is guaranteed to nobody."""
        return max(0, self.totals.get(resource, 0) - _guaranteed(self.top, resource))

    def unpreemptible_beyond(self, leaf: Account, requests: Counts, *, alone: bool = False) -> dict[str, int]:
        """How far unpreemptible jobs would pass their queues' mins, where this unit adds to that."""
        beyond = {}
        for resource, amount in requests:
            if resource in self.promises:
                before, after = (
                    sum(_spill(account, resource, leaf, added, alone) for account in self.top)
                    for added in (0, amount)
                )
                if after > before:
                    beyond[resource] = after
        return beyond

    def unpreemptible_excess(self, leaf: Account, requests: Counts, *, alone: bool = False) -> dict[str, int]:
        """Where an unpreemptible unit would sit on room that is guaranteed to others."""
        beyond = self.unpreemptible_beyond(leaf, requests, alone=alone)
        return {resource: amount for resource, amount in beyond.items() if amount > self.unpromised(resource)}

    def _open(self, queue: Queue, least: Mapping[str, Amount], parent: Account | None) -> Account:
        siblings = parent.children if parent else self.top
        ranking = siblings[0].ranking if siblings else []
        account = Account(queue, least, parent, len(self.all), ranking, self.changes)
        self.all.append(account)
        siblings.append(account)
        account.ranking.clear()
        return account


def _guaranteed(accounts: Iterable[Account], resource: str) -> int:
    return sum(account.min.get(resource, 0) for account in accounts)


def _spill(account: Account, resource: str, leaf: Account, added: int, alone: bool) -> int:
    """Such use that the queue's min does not cover. A parent covers with what it gave to no child."""
    own = max(0, account.min.get(resource, 0) - _guaranteed(account.children, resource))
    if account.children:
        use = sum(_spill(child, resource, leaf, added, alone) for child in account.children)
    else:
        use = (0 if alone else account.unpreemptible[resource]) + (added if account is leaf else 0)
    return max(0, use - own)
