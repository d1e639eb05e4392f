"""Pods that someone else's controller makes, and the groups that they form, in no one dialect."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from phalanx.model.jobs.gangs import Role
from phalanx.model.life.sightings import Sighting
from phalanx.model.pods.resources import Amounts
from phalanx.model.pods.selectors import Labels

LONE = "pod/"


class NativeReason(StrEnum):
    """The reason codes that only native jobs have. Part of the views."""

    NO_POD_GROUP = "WaitingForPodGroup"
    INVALID_POD_GROUP = "InvalidPodGroup"
    GATED = "SchedulingGated"
    FORBIDDEN = "Forbidden"
    QUEUE_CLOSED = "QueueClosed"
    DELETED = "Deleted"
    DISOWNED = "Disowned"


Obstacle = tuple[str, str]
"""A reason code and a sentence."""


class GroupKey(NamedTuple):
    """The pods with one key are one job."""

    namespace: str
    name: str
    link: str
    """The annotation or label by which pods join. For a pod with no group, `LONE` and its UID."""

    @property
    def is_lone(self) -> bool:
        return self.link.startswith(LONE)

    def origin(self, job_id: int) -> str:
        """A group can be used again, and is then another job."""
        return f"{self.link}#{job_id}"

    @classmethod
    def of_job(cls, namespace: str, name: str, origin: str) -> "GroupKey":
        return cls(namespace, name, origin.rpartition("#")[0])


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
    queue: str = ""
    gates: tuple[str, ...] = ()
    controller: str = ""
    """The UID of the object that would replace it."""
    created_at: float | None = None


class Member(NamedTuple):
    pod: NativePod
    seen: Sighting

    @property
    def is_live(self) -> bool:
        """It takes room on a node, or may still be given one."""
        return not self.seen.ended and not (self.seen.deleting and self.seen.node is None)


Members = Mapping[str, Member]
"""By UID."""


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
