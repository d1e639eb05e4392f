"""A job that has made progress, and its pods. A job that only waits has no such record."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import inf

from phalanx.engine.accounts import Account
from phalanx.engine.demand import Demand, Kind, Spec
from phalanx.model.jobs import NOT_STARTED, Job, PlacedPod, Presence, Progress, Role, Slot
from phalanx.model.resources import Amounts

# Reading a member from its enum is several times slower than reading a global.
ACTIVE, HELD, LEAVING = Presence.ACTIVE, Presence.HELD, Presence.LEAVING


@dataclass(slots=True, eq=False)
class Pod:
    run: "Run"
    role: Role
    kind: Kind
    slot: Slot
    node: int
    since: float
    presence: Presence
    protected: bool = False
    gone_at: float | None = None
    """When a leaving pod should have gone. None until the next cycle sees it."""
    overdue: bool = False
    """It has outstayed its grace period, so nobody counts on its room."""

    @property
    def index(self) -> int:
        return self.slot[1]


def requests_of(pods: Iterable[Pod]) -> dict[str, int]:
    total: dict[str, int] = {}
    for pod in pods:
        for resource, amount in pod.kind.shape.requests:
            total[resource] = total.get(resource, 0) + amount
    return total


class Run:
    __slots__ = (
        "_next_index",
        "absent",
        "account",
        "active",
        "avoided",
        "blocked",
        "broken_since",
        "core",
        "done",
        "have",
        "held",
        "hold_until",
        "job",
        "leaving",
        "smallest_unit",
        "snapshot",
        "spec",
        "startable",
        "started_at",
    )

    def __init__(self, job: Job, spec: Spec, account: Account) -> None:
        self.job = job
        self.spec = spec
        self.account = account
        self.active: dict[Slot, Pod] = {}
        self.held: dict[Slot, Pod] = {}
        self.leaving: list[Pod] = []
        self.done = NOT_STARTED.done
        self.absent = NOT_STARTED.absent
        self.started_at: float | None = None
        self.broken_since: float | None = None
        self.hold_until: float | None = None
        self.blocked = False
        self.avoided = NOT_STARTED.avoided
        self.snapshot: Progress | None = None
        self.core: tuple[list[Pod], dict[str, int]] | None = None
        """Its `minimum_pods` and their requests, from a search for victims until the run next changes."""
        self.smallest_unit: tuple[Account, Amounts] | None = None
        self.have: dict[str, int] = {}
        """By role: the pods that are active or done."""
        self.startable = spec.sizes.copy()
        """By role: the slots that are neither placed, done nor absent."""
        self._next_index: dict[str, int] = {}

    def pods(self) -> list[Pod]:
        return [*self.active.values(), *self.held.values(), *self.leaving]

    def file_smallest_unit(self) -> None:
        """Tell its queue the least that evicting from this job could free."""
        spec, filed = self.spec, None
        if self.active and spec.gang.preemptible:
            rigid = len(self.active) == spec.replicas == spec.fewest_pods and not self.done
            filed = self.account, spec.requests if rigid else spec.least_requests
        if filed != self.smallest_unit:
            for each, step in ((self.smallest_unit, -1), (filed, 1)):
                if each:
                    each[0].count_unit(each[1], step)
            self.smallest_unit = filed

    def recount(self) -> None:
        sizes = self.spec.sizes
        self.have = {}
        have = self.have
        startable = self.startable = sizes.copy()
        counted = self.done.union(self.active) if self.done else self.active
        for name, _ in counted:
            have[name] = have.get(name, 0) + 1
        for name, index in self.absent.union(counted, self.held) if self.held or self.absent else counted:
            if index < sizes.get(name, 0):
                startable[name] -= 1
        self._next_index = {}

    def claim_slots(self, role: Role, count: int) -> list[Slot]:
        """Those with the lowest indexes that can start."""
        name, claimed = role.name, []
        index = self._next_index.get(name, 0)
        self.startable[name] -= count
        taken = [slots for slots in (self.active, self.held, self.done, self.absent) if slots]
        while count:
            slot = (name, index)
            index += 1
            for slots in taken:
                if slot in slots:
                    break
            else:
                claimed.append(slot)
                count -= 1
        self._next_index[name] = index
        return claimed

    @property
    def is_whole(self) -> bool:
        return bool(self.active) and self.spec.is_whole(self.have)

    @property
    def is_broken(self) -> bool:
        return bool(self.active) and not self.spec.is_whole(self.have)

    @property
    def ends_at(self) -> float:
        """When its time limit runs out. A job that only holds room starts by the end of its hold."""
        start = self.started_at if self.started_at is not None else self.hold_until
        limit = self.job.time_limit_seconds
        return inf if limit is None or start is None else start + limit

    def demand(self) -> Demand | None:
        """Its next unit, if it has one."""
        if not (self.active and self.spec.is_whole(self.have)):
            finished = len(self.done) >= self.spec.replicas > 0
            if self.held or (finished and not self.active):
                return None
            return self.spec.minimum(self.have, self.startable, running=bool(self.active))
        return self.spec.surplus(self.startable) if any(self.startable.values()) else None

    def can_spare(self, pods: Iterable[Pod]) -> bool:
        """Whether these active pods are surplus: the job is whole without them."""
        have = dict(self.have)
        for pod in pods:
            have[pod.role.name] -= 1
        return self.spec.is_whole(have)

    def minimum_pods(self) -> list[Pod]:
        """The active pods that are left when all surplus has gone, youngest first."""
        have, least = dict(self.have), dict(self.spec.role_minimums)
        spare = sum(have.values()) - self.spec.gang.min_available if self.is_whole else 0
        if spare <= 0:
            return list(self.active.values())
        kept = []
        for pod in sorted(self.active.values(), key=lambda pod: (-pod.since, -pod.index)):
            if spare and have[pod.role.name] > least.get(pod.role.name, 0):
                have[pod.role.name] -= 1
                spare -= 1
            else:
                kept.append(pod)
        return kept

    def progress(self, node_names: list[str]) -> Progress:
        if self.snapshot is None:
            pods = tuple(
                PlacedPod(
                    pod.role.name, pod.index, node_names[pod.node], pod.since, pod.presence, pod.protected
                )
                for pod in self.pods()
            )
            self.snapshot = Progress(
                pods,
                self.done,
                self.absent,
                self.started_at,
                self.broken_since,
                self.hold_until,
                self.blocked,
                self.avoided,
            )
        return self.snapshot
