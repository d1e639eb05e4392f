"""How far a PodGroup has come, and whether one that waits is admitted to its queue.

Some operators make no pods for a group until it is admitted, and only a job with pods can get a reservation
or evict. So a group is held back by what is ahead of it under a cap, and never by a full cluster.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import Enum, auto

from phalanx.model.native import GroupKey, Members, Obstacle
from phalanx.model.plans import WaitReason
from phalanx.model.quantities import format_quantity
from phalanx.model.queues import QueueTree
from phalanx.model.resources import Amounts
from phalanx.model.sightings import Phase


class Stage(Enum):
    GATHERING = auto()
    """It has fewer pods than its minimum, perhaps none, and no pod has a node."""
    WAITING = auto()
    PARTIAL = auto()
    RUNNING = auto()
    SUCCEEDED = auto()
    FAILED = auto()


@dataclass(frozen=True, slots=True)
class Standing:
    stage: Stage
    running: int = 0
    succeeded: int = 0
    failed: int = 0
    surplus: int = 0
    """How many more pods it has than its minimum. Negative when it has too few."""

    @property
    def is_queued(self) -> bool:
        return self.stage in (Stage.GATHERING, Stage.WAITING)

    def is_about_to_run(self, waiting: int) -> bool:
        """Whether it makes its minimum without those of its pods that are known to wait."""
        return self.stage in (Stage.WAITING, Stage.PARTIAL) and waiting <= self.surplus


def standing_of(pods: Members, min_member: int) -> Standing:
    existing = [member for member in pods.values() if not member.seen.gone]
    phases = Counter(member.seen.phase for member in existing)
    live = [member.seen for member in existing if member.is_live and not member.seen.deleting]
    bound, succeeded = sum(seen.node is not None for seen in live), phases[Phase.SUCCEEDED]
    surplus = len(live) + succeeded - min_member
    if bound:
        stage = Stage.RUNNING if bound + succeeded >= min_member else Stage.PARTIAL
    elif live:
        stage = Stage.WAITING if surplus >= 0 else Stage.GATHERING
    elif succeeded >= min_member:
        stage = Stage.SUCCEEDED
    elif any(member.seen.phase is Phase.FAILED and not member.seen.deleting for member in existing):
        stage = Stage.FAILED
    else:
        stage = Stage.GATHERING
    return Standing(stage, phases[Phase.RUNNING], succeeded, phases[Phase.FAILED], surplus)


@dataclass(frozen=True, slots=True)
class Stake:
    """What a job's pods take in a queue or, with `key`, the `minResources` of a group that waits."""

    queue: str
    priority: int
    since: float
    amounts: Amounts
    key: GroupKey | None = None
    admitted: bool = True


def refusals(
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
