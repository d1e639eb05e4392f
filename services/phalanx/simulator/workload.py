"""What a simulation starts from, whether it was read from a scenario or a trace. Times are in seconds."""

from dataclasses import dataclass

from phalanx.model.jobs.commands import JobKey
from phalanx.model.jobs.gangs import Job
from phalanx.model.nodes.cluster import Node
from phalanx.model.scheduling.policy import Policy
from phalanx.model.scheduling.queues import QueueTree


@dataclass(frozen=True, slots=True)
class Arrival:
    """A job, which arrives at its `submitted_at`, and how its pods behave."""

    job: Job
    runtime_seconds: float | None = None
    """Of each pod, from its own start. None: for ever."""
    termination_seconds: float = 0
    """How long an evicted pod keeps its room. The readers make it each role's `grace_seconds` too."""
    depends_on: tuple[str, ...] = ()
    held: bool = False
    run_id: str = ""
    """`depends_on` names jobs of the same namespace and run."""

    @property
    def key(self) -> JobKey:
        return self.key_of(self.job.name)

    def key_of(self, name: str) -> JobKey:
        return JobKey(self.job.namespace, name, self.run_id)


@dataclass(frozen=True, slots=True)
class Workload:
    policy: Policy
    queues: QueueTree
    nodes: tuple[Node, ...]
    arrivals: tuple[Arrival, ...]
    """By submit time, then by job id, which is the order of the file. Every job's queue is a leaf."""
