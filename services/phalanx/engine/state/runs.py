"""A job that has made progress, and its pods. A job that only waits has no such record."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, islice, product, repeat
from itertools import count as from_zero

from phalanx.engine.state.accounts import Account, User
from phalanx.engine.state.amounts import Counts, counted
from phalanx.engine.state.demand import Demand, Spec
from phalanx.engine.state.journal import Journal
from phalanx.engine.state.shapes import Shape
from phalanx.model.devices.devices import Grant
from phalanx.model.jobs.gangs import NOT_STARTED, Job, PlacedPod, Presence, Progress, Role
from phalanx.model.jobs.slots import Slot, Slots
from phalanx.model.life.rules import deadline
from phalanx.model.pods.resources import Amounts

# Reading a member from its enum is several times slower than reading a global.
ACTIVE, HELD, LEAVING = Presence.ACTIVE, Presence.HELD, Presence.LEAVING
_FEW_CHANGES = 500
_FEW_PODS = 500
"""Beyond so many, a run lists its active slots anew rather than change them one by one."""


@dataclass(slots=True, eq=False)
class Pod:
    run: "Run"
    role: Role
    shape: Shape
    slot: Slot
    node: int
    since: float
    presence: Presence
    protected: bool = False
    devices: tuple[Grant, ...] = ()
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
        for resource, amount in pod.shape.requests:
            total[resource] = total.get(resource, 0) + amount
    return total


class Run:
    __slots__ = (
        "_active_slots",
        "_next_index",
        "_pledged_to",
        "absent",
        "account",
        "active",
        "avoided",
        "blocked",
        "broken_since",
        "cluster",
        "core",
        "done",
        "have",
        "held",
        "hold_until",
        "job",
        "kept",
        "leaving",
        "protected",
        "smallest_unit",
        "snapshot",
        "spec",
        "startable",
        "started_at",
        "unknown",
        "unused_pledge",
        "users",
    )

    def __init__(self, job: Job, spec: Spec, account: Account, users: tuple[User, ...]) -> None:
        self.job = job
        self.spec = spec
        self.account = account
        self.users = users
        self.active: dict[Slot, Pod] = {}
        self._active_slots: Slots | None = None
        self.protected: Sequence[Slot] = ()
        """As of the last put."""
        self.held: dict[Slot, Pod] = {}
        self.leaving: list[Pod] = []
        self.kept: Sequence[Pod] = ()
        """Stand-ins that hold room for replacements which cannot start yet. Only the engine knows of them."""
        self.unused_pledge: dict[str, int] | None = None
        self._pledged_to = account
        self.done = NOT_STARTED.done
        self.absent = NOT_STARTED.absent
        self.started_at: float | None = None
        self.broken_since: float | None = None
        self.hold_until: float | None = None
        self.blocked = self.unknown = False
        self.cluster = NOT_STARTED.cluster
        self.avoided = NOT_STARTED.avoided
        self.snapshot: Progress | None = None
        self.core: tuple[list[Pod], dict[str, int]] | None = None
        """Its `minimum_pods` and their requests, from a search for victims until the run next changes."""
        self.smallest_unit: tuple[Account, Counts] | None = None
        self.have: dict[str, int] = {}
        """By role: the pods that are active or done."""
        self.startable = spec.sizes.copy()
        """By role: the slots that are neither placed, done nor absent."""
        self._next_index: dict[str, int] = {}

    def pods(self) -> list[Pod]:
        return [*self.active.values(), *self.held.values(), *self.leaving]

    @property
    def active_slots(self) -> Slots:
        if self._active_slots is None:
            self._active_slots = Slots(self.active)
        return self._active_slots

    def note_slots(self, pods: Sequence[Pod]) -> None:
        """These pods have just come or gone."""
        if self._active_slots is None or len(pods) > _FEW_PODS:
            self._active_slots = None
        elif pods:
            slots = [pod.slot for pod in pods]
            self._active_slots = self._active_slots.difference(slots).union(self.active.keys() & slots)

    @property
    def charged(self) -> tuple[Account, ...]:
        """Its queues, and its user's part of them."""
        return self.account.path + self.users

    @property
    def caps(self) -> tuple[Account, ...]:
        return tuple(account for account in self.charged if account.max)

    def is_over_a_cap(self, resources: Iterable[str], *, later: bool = False) -> bool:
        return any(
            name in cap.max and cap.headroom(name, later=later) < 0 for name in resources for cap in self.caps
        )

    def file_with_users(self, *, counts: bool) -> None:
        for user in self.users:
            (user.jobs.add if counts else user.jobs.discard)(self.job.id)

    def file_smallest_unit(self) -> None:
        """Tell its queue the least that evicting from this job could free."""
        spec, filed = self.spec, None
        if self.active and spec.gang.preemptible:
            rigid = len(self.active) == spec.replicas == spec.fewest_pods and not self.done
            filed = self.account, spec.requests if rigid and not spec.has_claims else spec.least_requests
        if filed != self.smallest_unit:
            for each, step in ((self.smallest_unit, -1), (filed, 1)):
                if each:
                    each[0].count_unit(each[1], step)
            self.smallest_unit = filed

    def file_pledge(self, pledge: Amounts) -> None:
        """Tell the queues over it how much of this pledge it does not use."""
        used = requests_of([*self.active.values(), *self.held.values()])
        unused = {name: max(0, amount - used.get(name, 0)) for name, amount in counted(pledge)}
        for leaf, amounts, sign in (
            (self._pledged_to, self.unused_pledge or {}, -1),
            (self.account, unused, 1),
        ):
            for queue, (name, amount) in product(leaf.path, amounts.items()):
                queue.pledged[name] += sign * amount
        self._pledged_to, self.unused_pledge = self.account, unused or None

    def recount(self) -> None:
        sizes, present = self.spec.sizes, self.done.union(self.active_slots)
        taken = present.union(self.held, self.absent)
        self.have = present.counts()
        self.startable = {name: size - taken.count_below(name, size) for name, size in sizes.items()}
        self._next_index = {name: taken.first_gap(name) for name in sizes}

    def next_indexes(self, role: Role, count: int) -> list[int]:
        """Those that `take_slots` would give."""
        taken, name = (self.active, self.held, self.done, self.absent), role.name
        return list(islice((n for n in from_zero() if not any((name, n) in slots for slots in taken)), count))

    def take_slots(self, role: Role, count: int) -> list[Slot]:
        """Those with the lowest indexes that can start."""
        name, chosen = role.name, []
        index = self._next_index.get(name, 0)
        self.startable[name] -= count
        taken = [*filter(None, (self.active, self.held, self.done, self.absent))]
        if not taken:
            chosen, index, count = [*zip(repeat(name), range(index, index + count))], index + count, 0
        while count:
            slot = (name, index)
            index += 1
            for slots in taken:
                if slot in slots:
                    break
            else:
                chosen.append(slot)
                count -= 1
        self._next_index[name] = index
        return chosen

    @property
    def is_whole(self) -> bool:
        return bool(self.active) and self.spec.is_whole(self.have)

    @property
    def is_broken(self) -> bool:
        return bool(self.active) and not self.spec.is_whole(self.have)

    @property
    def ends_at(self) -> float:
        """When its time limit runs out. A job that only holds room starts by the end of its hold."""
        return deadline(
            self.hold_until if self.started_at is None else self.started_at, self.job.time_limit_seconds
        )

    def demand(self) -> Demand | None:
        """Its next unit, if it has one."""
        if not (self.active and self.spec.is_whole(self.have)):
            finished = len(self.done) >= self.spec.replicas > 0
            if self.held or (finished and not self.active):
                return None
            return self.spec.minimum(
                self.have, self.startable, running=bool(self.active), device_type=self.device_type
            )
        if not any(self.startable.values()):
            return None
        return self.spec.surplus(self.have, self.startable, self.device_type)

    @property
    def device_type(self) -> str | None:
        """Of a job that lists types: the one that it has."""
        if not self.spec.gang.device_types:
            return None
        pods = chain(self.active.values(), self.held.values())
        return next((pod.shape.device_type for pod in pods if pod.shape.device_type), None)

    def is_whole_without(self, lost: Mapping[str, int]) -> bool:
        """`lost` is a number of active pods by role. If so, they are surplus."""
        return self.spec.is_whole({name: count - lost.get(name, 0) for name, count in self.have.items()})

    def minimum_pods(self) -> list[Pod]:
        """The active pods that are left when all surplus has gone, youngest first."""
        spare = sum(self.have.values()) - self.spec.gang.min_available
        if spare <= 0 or not self.is_whole:
            return list(self.active.values())
        have, least = dict(self.have), dict(self.spec.role_minimums)
        kept, may_lose = [], self.job.gang.may_lose_pods_of
        for pod in sorted(self.active.values(), key=lambda pod: (-pod.since, -pod.index)):
            if spare and have[pod.role.name] > least.get(pod.role.name, 0) and may_lose(pod.role):
                have[pod.role.name] -= 1
                spare -= 1
            else:
                kept.append(pod)
        return kept

    def progress(self, node_names: list[str]) -> Progress:
        if self.snapshot is None:
            pods = tuple(
                PlacedPod(
                    pod.role.name,
                    pod.index,
                    node_names[pod.node],
                    pod.since,
                    pod.presence,
                    pod.protected,
                    pod.devices,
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
                self.cluster,
                self.unknown,
            )
        return self.snapshot


class Runs(dict[int, Run]):
    """By job id."""

    def __init__(self) -> None:
        self.holding: dict[int, Run] = {}
        """Those for which room is held."""
        self.broken: dict[int, Run] = {}
        self.terminating: dict[int, Run] = {}
        self.repelling: dict[int, Run] = {}
        """Those whose pods have an anti-affinity."""
        self.changes = Journal[Run]()

    def file(self, run: Run, is_broken: bool) -> None:
        """After any change to it."""
        run.snapshot = run.core = None
        run.broken_since = run.broken_since if is_broken else None
        run.hold_until = run.hold_until if run.held else None
        run.file_smallest_unit()
        if run.users:
            run.file_with_users(counts=bool(run.active or run.held))
        if run.job.gang.pledge or run.unused_pledge:
            run.file_pledge(run.job.gang.pledge)
        is_plain = not (run.held or is_broken or run.leaving or run.spec.repels)
        if not is_plain or self.holding or self.broken or self.terminating or self.repelling:
            belongs = run.held, is_broken, run.leaving, run.spec.repels
            for among, does in zip(
                (self.holding, self.broken, self.terminating, self.repelling), belongs, strict=True
            ):
                if does:
                    among[run.job.id] = run
                else:
                    among.pop(run.job.id, None)
        self.changes.keeps = _FEW_CHANGES + len(self)
        self.changes.note_one(run)

    def drop(self, run: Run) -> None:
        """It has no pods any more."""
        for among in (self, self.holding, self.broken, self.terminating, self.repelling):
            among.pop(run.job.id, None)
        run.file_smallest_unit()
        run.file_pledge(())
        run.file_with_users(counts=False)
        self.changes.note_one(run)
