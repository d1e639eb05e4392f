"""Pods that someone else's controller makes, and the groups that they form, in no one dialect."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from enum import StrEnum
from typing import NamedTuple

from phalanx.model.jobs.gangs import Role, Topology
from phalanx.model.life.sightings import Sighting
from phalanx.model.native.network import NetworkRule
from phalanx.model.pods.resources import Amounts
from phalanx.model.pods.selectors import Labels, Selector

LONE = "pod/"
OWNED = "owner/"


class NativeReason(StrEnum):
    """The reason codes that only native jobs have. Part of the views."""

    NO_POD_GROUP = "WaitingForPodGroup"
    INVALID_POD_GROUP = "InvalidPodGroup"
    INVALID_ANNOTATION = "InvalidAnnotation"
    GATED = "SchedulingGated"
    FORBIDDEN = "Forbidden"
    QUEUE_CLOSED = "QueueClosed"
    DELETED = "Deleted"
    DISOWNED = "Disowned"


Stages = tuple[tuple[tuple[str, int], ...], ...]
"""The tasks of each stage, with their sizes. A stage's pods may be made only after others run."""
Obstacle = tuple[str, str]
"""A reason code and a sentence."""


class GroupKey(NamedTuple):
    """The pods with one key are one job."""

    namespace: str
    name: str
    link: str
    """The annotation, label, field or owner's kind by which pods join; or `LONE` and a pod's UID."""

    @property
    def is_lone(self) -> bool:
        return self.link.startswith(LONE)

    @property
    def kind(self) -> str:
        """Of the object that describes the group."""
        return self.link.rpartition("/")[2] if self.link.startswith(OWNED) else "PodGroup"

    def origin(self, job_id: int) -> str:
        """A group can be used again, and is then another job."""
        return f"{self.link}#{job_id}"

    @classmethod
    def of_job(cls, namespace: str, name: str, origin: str) -> "GroupKey":
        return cls(namespace, name, origin.rpartition("#")[0])


@dataclass(frozen=True, slots=True)
class Wishes:
    """What the annotations of a PodGroup, an owner or a pod ask for. None is no wish."""

    queue: str | None = None
    user: str | None = None
    time_limit_seconds: int | None = None
    deadline_seconds: int | None = None
    """An owner's `activeDeadlineSeconds`, which its own controller enforces."""
    topology: Topology | None = None
    min_available: int | None = None
    """0 is as many as its owner has."""
    volcano_gang: bool | None = None
    """Volcano's controller will make a PodGroup for it."""
    problem: str | None = None

    def over(self, other: "Wishes") -> "Wishes":
        if other == NO_WISHES or self == other:
            return self
        pairs = ((getattr(self, each.name), getattr(other, each.name)) for each in fields(self))
        return Wishes(*(theirs if own is None else own for own, theirs in pairs))


NO_WISHES = Wishes()


@dataclass(frozen=True, slots=True)
class SubgroupPolicy:
    """The selected pods that agree in these labels are one subgroup."""

    name: str
    size: int = 1
    least: int = 0
    """So many subgroups are part of the job's minimum."""
    selector: Selector | None = None
    label_keys: tuple[str, ...] = ()
    network: NetworkRule | None = None
    task: str = ""
    """If set, it selects only this task's pods."""


@dataclass(frozen=True, slots=True)
class PodGroup:
    key: GroupKey
    min_member: int = 1
    task_minimums: tuple[tuple[str, int], ...] = ()
    min_resources: Amounts = ()
    queue: str = ""
    priority_class: str = ""
    preemptible: bool = True
    labels: Labels = ()
    problem: str = ""
    """Why its spec cannot be read. Its pods then wait."""
    wishes: Wishes = NO_WISHES
    network: NetworkRule | None = None
    subgroups: tuple[SubgroupPolicy, ...] = ()
    priority: int | None = None
    may_preempt: bool = True
    evicted_whole: bool = False
    later: Stages = ()
    """A stage counts once one of its tasks has a pod."""


@dataclass(frozen=True, slots=True)
class PriorityClass:
    value: int
    may_preempt: bool = True


@dataclass(frozen=True, slots=True)
class NativePod:
    name: str
    key: GroupKey
    role: Role
    """One replica, named after its task. Pods that can stand in for each other have equal roles."""
    priority: int = 0
    may_preempt: bool = True
    preemptible: bool = True
    wishes: Wishes = NO_WISHES
    gates: tuple[str, ...] = ()
    controller: str = ""
    """The UID of the object that would replace it."""
    created_at: float | None = None
    controller_name: tuple[str, str] = ("", "")
    """Its kind and name, which an object that is made again has too."""
    numbering: Labels = ()
    """The labels that only number a job's pods, which its role leaves out."""
    deadline_seconds: int | None = None
    implied: PodGroup | None = None
    """The group that its owner stands for."""
    was_tried: bool = False
    """It bears the claim of an earlier try to bind it."""


class Member(NamedTuple):
    pod: NativePod
    seen: Sighting

    @property
    def is_live(self) -> bool:
        """It takes room on a node, or may still be given one."""
        return not self.seen.ended and not (self.seen.deleting and self.seen.node is None)


Members = Mapping[str, Member]
"""By UID."""


class TimeLimit(NamedTuple):
    seconds: int | None = None
    is_advice: bool = True
    """Kubernetes enforces it, so we only plan by it."""
    per_pod: bool = False
    most: int | None = None
    """The queue's `maxTimeLimitSeconds`, if that binds native jobs."""


NO_LIMIT = TimeLimit()


class Verdict(NamedTuple):
    """On a group's admission."""

    refusal: Obstacle | None = None
    counts: bool = True
    """False for a group that could never run."""


@dataclass(frozen=True, slots=True)
class Terms:
    """What a group, its pods and the settings together say about their job."""

    queue: str
    pool: str
    priority: int
    min_available: int = 1
    task_minimums: tuple[tuple[str, int], ...] = ()
    preemptible: bool = True
    may_preempt: bool = True
    labels: Labels = ()
    obstacle: Obstacle | None = None
    """No pod is placed while there is one. Those that run are left alone."""
    provisional: bool = False
    """There is no PodGroup to go by, so a job that had one keeps the terms that it had."""
    user: str = ""
    time_limit: TimeLimit = NO_LIMIT
    topology: Topology | None = None
    subgroups: tuple[tuple[SubgroupPolicy, Topology], ...] = ()
    evicted_whole: bool = False
    pledge: Amounts = ()
