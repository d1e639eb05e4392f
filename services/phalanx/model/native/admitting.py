"""Whether a PodGroup that waits is admitted to its queue.

Some operators make no pods for a group until it is admitted, and only a job with pods can get a reservation
or evict. So a group is held back by what is ahead of it under a cap, and never by a full cluster.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from phalanx.model.native.groups import GroupKey, Obstacle, Verdict
from phalanx.model.pods.quantities import format_quantity
from phalanx.model.pods.resources import Amount, Amounts
from phalanx.model.scheduling.plans import WaitReason
from phalanx.model.scheduling.queues import QueueTree


@dataclass(frozen=True, slots=True)
class Stake:
    """What a job's pods take in a queue, or what a group with `minResources` counts for."""

    queue: str
    priority: int
    since: float
    amounts: Amounts
    key: GroupKey | None = None
    """Set for a group."""
    admitted: bool = True
    has_started: bool = False
    has_pods: bool = False
    is_hopeless: bool = False
    """Its pods could not run even with all our others gone."""


def verdicts(
    stakes: Iterable[Stake], tree: QueueTree, room: Mapping[str, Mapping[str, Amount]], *, beyond_pool: bool
) -> dict[GroupKey, Verdict]:
    """For each group. `room` is, by queue, the size of its pool.

    A queue's admitted groups that have not started ask for one pool's worth at most, so a backlog in one
    queue never keeps a group of another from its guarantee.
    """
    # Kubernetes gives whole seconds. Within one, whatever is in already comes first.
    order = sorted(stakes, key=lambda each: (-each.priority, int(each.since), not each.admitted))
    order = [stake for stake in order if stake.queue in tree]
    books, found = _Books(tree, room), {}
    for stake in order:
        if stake.key and stake.admitted and books.could_run(stake):
            books.take(stake)
    for stake in order:
        if stake.key is None:
            books.take(stake)
            continue
        could_run, refusal = books.could_run(stake), None
        if not stake.admitted:
            is_shown = stake.has_pods or (beyond_pool and not could_run)
            refusal = books.over_cap(stake) or (None if is_shown else books.over_pool(stake))
            if could_run and refusal is None:
                books.take(stake)
        if could_run and refusal is None and not stake.has_started:
            books.promise(stake)
        found[stake.key] = Verdict(refusal, could_run)
    return found


class _Books:
    """An admitted group counts against all others, but those that outrank it in its own queue."""

    def __init__(self, tree: QueueTree, room: Mapping[str, Mapping[str, Amount]]) -> None:
        self._tree = tree
        self._room = room
        self._taken: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._by_priority: defaultdict[str, defaultdict[int, Counter[str]]] = defaultdict(
            lambda: defaultdict(Counter)
        )
        self._promised: defaultdict[str, Counter[str]] = defaultdict(Counter)
        """By leaf: to the groups so far in the order that have not started."""

    def could_run(self, stake: Stake) -> bool:
        room = self._room[stake.queue]
        fits = stake.has_pods or all(amount <= room.get(name, 0) for name, amount in stake.amounts)
        caps = [self._tree.queues[name].max for name in self._tree.path(stake.queue)]
        fits &= all(amount <= cap.get(name, amount) for cap in caps for name, amount in stake.amounts)
        return stake.has_started or (fits and not stake.is_hopeless)

    def take(self, stake: Stake) -> None:
        for name in self._tree.path(stake.queue):
            self._taken[name].update(dict(stake.amounts))
        self._by_priority[stake.queue][stake.priority].update(dict(stake.amounts))

    def promise(self, stake: Stake) -> None:
        self._promised[stake.queue].update(dict(stake.amounts))

    def over_cap(self, stake: Stake) -> Obstacle | None:
        """Above a queue in which it is guaranteed, what others take does not count: it may evict them."""
        tree, wanted, is_guaranteed = self._tree, dict(stake.amounts), False
        lower = [use for priority, use in self._by_priority[stake.queue].items() if priority < stake.priority]
        for name in tree.path(stake.queue):
            ahead = {each: self._taken[name][each] - sum(use[each] for use in lower) for each in wanted}
            for resource, amount in stake.amounts:
                most = tree.queues[name].max.get(resource)
                if most is not None and amount + (0 if is_guaranteed else ahead[resource]) > most:
                    reason = WaitReason.EXCEEDS_QUEUE_MAX if amount > most else WaitReason.QUEUE_AT_MAX
                    return reason, _shortage(
                        resource, amount, f'the queue "{name}" allows', most, ahead[resource]
                    )
            named = wanted.keys() & (least := tree.min(name))
            is_guaranteed |= bool(named) and all(ahead[each] + wanted[each] <= least[each] for each in named)
        return None

    def over_pool(self, stake: Stake) -> Obstacle | None:
        for resource, amount in stake.amounts:
            most, ahead = self._room[stake.queue].get(resource, 0), self._promised[stake.queue][resource]
            if ahead + amount > most:
                reason = WaitReason.TOO_LARGE if amount > most else WaitReason.INSUFFICIENT_RESOURCES
                return reason, _shortage(resource, amount, "its pool has", most, ahead)
        return None


def _shortage(resource: str, amount: Amount, limit: str, most: Amount, ahead: Amount) -> str:
    wanted, allowed, spoken_for = (format_quantity(resource, each) for each in (amount, most, ahead))
    rest = f", and work ahead of it takes {spoken_for}" if amount <= most else ""
    return f"its minResources are {wanted} {resource}; {limit} {allowed}{rest}"
