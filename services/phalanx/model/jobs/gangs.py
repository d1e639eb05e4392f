"""A job as the engine sees it, whether it came from Kafka or from native pods. Times are in seconds.

The values that are made by the million are structs, which are cheaper to build than dataclasses.
"""

from dataclasses import dataclass
from enum import StrEnum

from msgspec import Struct

from phalanx.model.clusters import DEFAULT_CLUSTER
from phalanx.model.devices.devices import Grant
from phalanx.model.jobs.slots import NO_SLOTS, Slot, Slots
from phalanx.model.pods.resources import Amounts
from phalanx.model.pods.selectors import Labels
from phalanx.model.pods.shapes import PodShape

JOB_LABEL = "phalanx/job"
JOB_ID_LABEL = "phalanx/job-id"
ROLE_LABEL = "phalanx/role"
INDEX_LABEL = "phalanx/index"


class OnFailure(StrEnum):
    FAIL_JOB = "failJob"
    REPLACE = "replace"
    IGNORE = "ignore"


@dataclass(frozen=True, slots=True)
class Topology:
    required: str = ""
    preferred: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Subgroup:
    """Some of a job's pods, with a topology of their own."""

    topology: Topology
    size: int = 0
    """So many pods start together, and then belong to the minimum. 0 is a whole role, elastic as ever."""
    name: str = ""
    """All pods of the roles that have this name are one subgroup. Without one, a role is cut by index."""


@dataclass(frozen=True, slots=True)
class Role:
    name: str
    replicas: int
    shape: PodShape
    min_available: int = 0
    labels: Labels = ()
    grace_seconds: float = 30
    """How long one of its pods may take to terminate."""
    auxiliary: bool = False
    on_failure: OnFailure = OnFailure.FAIL_JOB
    priority: int = 0
    """Of a native pod. It only tells which of a job's pods leads."""
    subgroup: Subgroup | None = None

    @property
    def subgroup_size(self) -> int:
        return self.subgroup.size if self.subgroup else 0

    def subgroup_of(self, index: int) -> Slot | None:
        """Equal for the pods of one subgroup."""
        if self.subgroup is None:
            return None
        if self.subgroup.name:
            return self.subgroup.name, -1
        return self.name, index // (self.subgroup.size or self.replicas)


@dataclass(frozen=True, slots=True, weakref_slot=True)
class Gang:
    """What a job asks for. Jobs that ask for the same share one of these."""

    roles: tuple[Role, ...]
    min_available: int
    preemptible: bool = True
    may_preempt: bool = True
    """False for `preemptionPolicy: Never`."""
    topology: Topology | None = None
    native: bool = False
    """Its pods are made by someone else's controller, and only bound by us."""
    pledge: Amounts = ()
    """An admitted group's `minResources`: it counts for at least this much against each `max` over it."""
    evicted_whole: bool = False
    """No pod of it is evicted as surplus."""
    device_types: tuple[str, ...] = ()
    """If there are any, all its pods with devices get one of these, best first."""
    clusters: tuple[str, ...] = ()
    """If there are any, it runs in one of these."""
    failover_seconds: int | None = None
    """It may start elsewhere once its cluster has been silent for this long."""

    def may_lose_pods_of(self, role: Role) -> bool:
        """One by one, as surplus."""
        return not (self.evicted_whole or role.subgroup_size)

    @property
    def replicas(self) -> int:
        return sum(role.replicas for role in self.roles)

    def role(self, name: str) -> Role:
        return next(role for role in self.roles if role.name == name)

    def pod_labels(self, role: Role, job_name: str, job_id: int) -> dict[str, str]:
        """The labels that all pods of this role carry."""
        if self.native:
            return dict(role.labels)
        return dict(role.labels) | {JOB_LABEL: job_name, JOB_ID_LABEL: str(job_id), ROLE_LABEL: role.name}


class Job(Struct, frozen=True, gc=False):
    id: int
    """Never reused. Breaks ties between equal submit times."""
    namespace: str
    name: str
    queue: str
    priority: int
    submitted_at: float
    gang: Gang
    time_limit_seconds: float | None = None
    owner: str = ""
    predicted_seconds: float | None = None
    """How long it will probably run. It only orders backfill candidates; promises rest on the limit."""

    def pod_labels(self, role: Role) -> dict[str, str]:
        return self.gang.pod_labels(role, self.name, self.id)


class Presence(StrEnum):
    HELD = "held"
    """Room is kept for it while victims terminate."""
    ACTIVE = "active"
    LEAVING = "leaving"
    """Evicted, stopped or lost. It keeps its room until it is gone, and is no member of its gang."""


class PlacedPod(Struct, frozen=True, gc=False):
    role: str
    index: int
    node: str
    """Its key."""
    since: float
    presence: Presence = Presence.ACTIVE
    protected: bool = False
    """Kubernetes lately refused to evict it, so it is no victim."""
    devices: tuple[Grant, ...] = ()


class Progress(Struct, frozen=True, gc=False):
    """How far a job has come. A slot may be in `pods` twice: leaving, and placed anew."""

    pods: tuple[PlacedPod, ...] = ()
    done: Slots = NO_SLOTS
    """Count toward the minimum and are not run again."""
    absent: frozenset[Slot] = frozenset()
    """Cannot start now and count toward nothing, such as a native pod that does not exist."""
    started_at: float | None = None
    """When the time limit's clock started."""
    broken_since: float | None = None
    """When it fell below its minimum with pods still active."""
    hold_until: float | None = None
    blocked: bool = False
    """It waits for something other than room: it keeps its position, asks for nothing and is no head."""
    avoided: tuple[str, ...] = ()
    """The nodes that it takes only if it fits nowhere else. The one to avoid most is last."""
    cluster: str = DEFAULT_CLUSTER
    """Where its pods are, or last were."""
    unknown: bool = False
    """Its cluster is silent, so its pods can be neither evicted nor replaced."""
    unread: Slots = NO_SLOTS
    """Active pods that `pods` leaves out, since they are as the engine has them."""


NOT_STARTED = Progress()
