"""Whether a PodGroup that waits is admitted to its queue.

Some operators make no pods for a group until it is admitted, and only a job with pods can get a reservation
or evict. So a group is held back by what is ahead of it under a cap, and never by a full cluster.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from phalanx.model.native.groups import GroupKey, Obstacle
from phalanx.model.pods.quantities import format_quantity
from phalanx.model.pods.resources import Amounts
from phalanx.model.scheduling.plans import WaitReason
from phalanx.model.scheduling.queues import QueueTree


@dataclass(frozen=True, slots=True)
class Stake:
    """What a job's pods take in a queue or, with `key`, the `minResources` of a group that waits."""

    queue: str
    priority: int
    since: float
    amounts: Amounts
    key: GroupKey | None = None
    admitted: bool = True


def unadmitted(
    stakes: Iterable[Stake], tree: QueueTree, room: Mapping[str, Mapping[str, int]]
) -> dict[GroupKey, Obstacle]:
    """Why each group that is not admitted yet still is not. `room` is, by queue, the size of its pool.

    A queue's admitted groups that have not started ask for one pool's worth at most, so a backlog in one
    queue never keeps a group of another from its guarantee.
    """
    taken: defaultdict[str, Counter[str]] = defaultdict(Counter)
    promised: defaultdict[str, Counter[str]] = defaultdict(Counter)
    refused: dict[GroupKey, Obstacle] = {}
    # Kubernetes gives whole seconds. Within one, whatever is in already comes first.
    for stake in sorted(stakes, key=lambda each: (-each.priority, int(each.since), not each.admitted)):
        if stake.queue not in tree:
            continue
        if stake.key is not None and not stake.admitted:
            cause = _over_cap(stake, tree, taken) or _over_pool(stake, room, promised[stake.queue])
            if cause is not None:
                refused[stake.key] = cause
                continue
        for name in tree.path(stake.queue):
            taken[name].update(dict(stake.amounts))
        if stake.key is not None:
            promised[stake.queue].update(dict(stake.amounts))
    return refused


def _over_cap(stake: Stake, tree: QueueTree, taken: Mapping[str, Counter[str]]) -> Obstacle | None:
    for name in tree.path(stake.queue):
        for resource, amount in stake.amounts:
            most, ahead = tree.queues[name].max.get(resource), taken[name][resource]
            if most is not None and ahead + amount > most:
                reason = WaitReason.EXCEEDS_QUEUE_MAX if amount > most else WaitReason.QUEUE_AT_MAX
                return reason, _shortage(resource, amount, f'the queue "{name}" allows', most, ahead)
    return None


def _over_pool(stake: Stake, room: Mapping[str, Mapping[str, int]], ahead: Counter[str]) -> Obstacle | None:
    for resource, amount in stake.amounts:
        most = room[stake.queue].get(resource, 0)
        if ahead[resource] + amount > most:
            reason = WaitReason.TOO_LARGE if amount > most else WaitReason.INSUFFICIENT_RESOURCES
            return reason, _shortage(resource, amount, "its pool has", most, ahead[resource])
    return None


def _shortage(resource: str, amount: int, limit: str, most: int, ahead: int) -> str:
    wanted, allowed, spoken_for = (format_quantity(resource, each) for each in (amount, most, ahead))
    rest = f", and work ahead of it takes {spoken_for}" if amount <= most else ""
    return f"its minResources are {wanted} {resource}; {limit} {allowed}{rest}"
