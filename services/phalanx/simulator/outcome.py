"""What a simulation gives. Times are in seconds on the virtual clock."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from phalanx.model.devices.devices import Grant
from phalanx.model.jobs.gangs import Job
from phalanx.model.scheduling.plans import Ground
from phalanx.model.scheduling.windows import Window


@dataclass(slots=True)
class PodEvent:
    """Not frozen, because a trace makes millions and a frozen one costs three times as much."""

    at: float
    type: Literal["start", "evict", "finish"]
    job: Job
    role: str
    index: int
    node: str
    devices: tuple[Grant, ...] = ()
    asker: Job | Window | None = None
    """For an eviction: what the room is for."""
    ground: Ground | None = None


@dataclass(slots=True)
class JobOutcome:
    job: Job
    state: str = "pending"
    """As in the views: pending, running, succeeded or failed."""
    reason: str = ""
    message: str = ""
    started_at: float | None = None
    """When its first pod started."""
    finished_at: float | None = None
    evicted_pods: int = 0
    lost_work_seconds: float = 0
    """How long its evicted pods had run, summed over the pods."""


@dataclass(frozen=True, slots=True)
class Outcome:
    jobs: tuple[JobOutcome, ...]
    """One for each arrival, in their order."""
    ended_at: float
    """The time of the last event."""


OnEvent = Callable[[PodEvent], None]
"""Called for each pod event, in the order in which they happen."""

OnProgress = Callable[[int], None]
"""Called now and then with the number of jobs that have ended."""
