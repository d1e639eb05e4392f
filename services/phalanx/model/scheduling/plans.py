"""What the engine decides, and what it says about the jobs that wait."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from msgspec import Struct

from phalanx.model.devices.devices import Grant
from phalanx.model.jobs.gangs import Gang
from phalanx.model.pods.resources import Amount, Amounts


class Ground(StrEnum):
    PRIORITY = "priority"
    GUARANTEE = "guarantee"
    FAIR_SHARE = "fairShare"
    BACKFILL = "backfill"
    CONSOLIDATE = "consolidate"
    WINDOW = "window"


class Placement(Struct, frozen=True, gc=False):
    role: str
    index: int
    node: str
    devices: tuple[Grant, ...] = ()
    charged: Amounts | None = None
    """What its queue is charged, where its devices make that more than its role's requests."""


@dataclass(frozen=True, slots=True)
class Victim:
    job_id: int
    role: str
    index: int
    node: str
    ground: Ground
    moves_to: str | None = None
    """On the ground `consolidate`: the node on which room is kept for it."""


class Start(Struct, frozen=True, gc=False):
    """Run these pods now. A slot that was held becomes active."""

    job_id: int
    pods: tuple[Placement, ...]


@dataclass(frozen=True, slots=True)
class Evict:
    """Evict the victims, and hold room for `pods` until they are gone."""

    job_id: int
    pods: tuple[Placement, ...]
    victims: tuple[Victim, ...]
    hold_until: float


@dataclass(frozen=True, slots=True)
class Vacate:
    """Evict these pods of the job, because a window has started."""

    job_id: int
    victims: tuple[Victim, ...]
    window: str


@dataclass(frozen=True, slots=True)
class DropHold:
    """Give up all room that is held for the job."""

    job_id: int


@dataclass(frozen=True, slots=True)
class GiveUpRepair:
    """The gang was not repaired in time: stop its other pods and return it to its queue."""

    job_id: int


Decision = Start | Evict | Vacate | DropHold | GiveUpRepair


@dataclass(frozen=True, slots=True)
class Plan:
    decisions: tuple[Decision, ...]
    wake_at: float | None = None
    """When the engine's next timer runs out. `now` if it stopped early and has more to do."""


class WaitReason(StrEnum):
    """Why the engine does not start a job. The codes are part of the views."""

    TOO_LARGE = "TooLarge"
    NO_MATCHING_NODES = "NoMatchingNodes"
    NO_CLUSTER = "NoCluster"
    EXCEEDS_QUEUE_MAX = "ExceedsQueueMax"
    QUEUE_AT_MAX = "QueueAtMax"
    USER_AT_MAX = "UserAtMax"
    OVER_BUDGET = "OverBudget"
    WINDOW = "Window"
    INSUFFICIENT_RESOURCES = "InsufficientResources"
    CONSTRAINTS = "Constraints"
    SEARCH_LIMIT = "SearchLimit"
    RESERVED = "Reserved"
    NOT_PREEMPTIBLE = "NotPreemptible"
    WAITING_FOR_VICTIMS = "WaitingForVictims"
    UNSUPPORTED = "UnsupportedConstraint"
    VOLUME_NOT_READY = "VolumeNotReady"
    CLAIM_NOT_READY = "ClaimNotReady"
    NO_SHARED_DEVICES = "NoSharedDevices"
    UNKNOWN_QUEUE = "UnknownQueue"
    SHADOW = "Shadow"
    WAITING_FOR_PODS = "WaitingForPods"

    @property
    def wants_nodes(self) -> bool:
        """Whether more nodes could end the wait. They cannot end a wait for a quota."""
        return self in (
            WaitReason.TOO_LARGE,
            WaitReason.NO_MATCHING_NODES,
            WaitReason.INSUFFICIENT_RESOURCES,
            WaitReason.CONSTRAINTS,
            WaitReason.SEARCH_LIMIT,
            WaitReason.RESERVED,
        )


HOPELESS = (
    WaitReason.TOO_LARGE,
    WaitReason.NO_MATCHING_NODES,
    WaitReason.EXCEEDS_QUEUE_MAX,
    WaitReason.UNKNOWN_QUEUE,
    WaitReason.UNSUPPORTED,
    WaitReason.NO_SHARED_DEVICES,
)
"""No job's end would let a job with one of these start."""
NEVER = "can never start"
"""How the message of an `OverBudget` begins when no renewal will help."""


def is_hopeless(reason: str, message: str) -> bool:
    return reason in HOPELESS or (reason == WaitReason.OVER_BUDGET and message.startswith(NEVER))


@dataclass(frozen=True, slots=True)
class Wait:
    reason: WaitReason
    message: str


@dataclass(frozen=True, slots=True)
class WaitingJob:
    job_id: int
    queue: str
    position: int | None
    """From 1 in its queue. None for a job that runs its minimum and waits only with surplus pods."""
    wait: Wait | None
    """None for a blocked job, whose reason the engine does not know."""
    promised_start: float | None = None


@dataclass(frozen=True, slots=True)
class QueueUse:
    """A queue with all below it."""

    name: str
    min: Mapping[str, Amount]
    used: Mapping[str, Amount]
    pending: Mapping[str, Amount]
    share: float
    hours_left: Mapping[str, Amount] = field(default_factory=dict)
    """Of its budget, beside what its running jobs may still spend."""


@dataclass(frozen=True, slots=True)
class Report:
    front: tuple[WaitingJob, ...]
    """The first jobs of each queue, every job with a hold or reservation, and those with waiting surplus."""
    buckets: Mapping[tuple[str, Gang], Wait]
    """By queue and gang: the reason of the waiting jobs behind the front."""
    queues: tuple[QueueUse, ...]
