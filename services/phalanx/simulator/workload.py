"""What a simulation starts from, whether it was read from a scenario or a trace. Times are in seconds."""

from dataclasses import dataclass

from phalanx.model.jobs.commands import JobKey
from phalanx.model.jobs.conditions import Condition
from phalanx.model.jobs.gangs import Job
from phalanx.model.nodes.cluster import Node
from phalanx.model.scheduling.policy import Policy
from phalanx.model.scheduling.queues import QueueTree
from phalanx.model.scheduling.windows import Window

EPOCH_SECONDS = 978_307_200
"""The clock starts on Monday 2001-01-01, at 00:00 UTC."""


@dataclass(frozen=True, slots=True)
class Task:
    array: str
    index: int
    max_running: int | None


@dataclass(frozen=True, slots=True)
class Arrival:
    """A job, which arrives at its `submitted_at`, and how its pods behave."""

    job: Job
    runtime_seconds: float | None = None
    """Of each pod, from its own start. None: for ever."""
    termination_seconds: float = 0
    """How long an evicted pod keeps its room. The readers make it each role's `grace_seconds` too."""
    conditions: tuple[Condition, ...] = ()
    held: bool = False
    run_id: str = ""
    task: Task | None = None
    not_before: float = 0
    max_requeues: int = 0
    checkpoints: bool = False
    """After a requeue at its time limit, its pods go on from where they were."""

    @property
    def key(self) -> JobKey:
        """For a task, that of its array."""
        return JobKey(self.job.namespace, self.task.array if self.task else self.job.name, self.run_id)


@dataclass(frozen=True, slots=True)
class Workload:
    policy: Policy
    queues: QueueTree
    nodes: tuple[Node, ...]
    arrivals: tuple[Arrival, ...]
    """By submit time, then by job id, which is the order of the file. Every job's queue is a leaf."""
    windows: tuple[Window, ...] = ()
    notes: tuple[str, ...] = ()
    """What its reader assumed."""
