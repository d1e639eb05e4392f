"""What ran and what waited over time, rebuilt from the pod events."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from phalanx.model.jobs.gangs import Job
from phalanx.model.pods.resources import PODS, Amount
from phalanx.simulator.outcome import Outcome, PodEvent
from phalanx.simulator.workload import Workload

Steps = list[tuple[float, Amount]]
"""A level over time, as the times at which it changes and by how much, in any order."""


@dataclass(slots=True)
class _Change:
    at: float
    job: Job
    role: str
    pods: int


class History:
    """Pass `record` to the clock. An evicted pod counts until it is evicted, not until it is gone."""

    def __init__(self, workload: Workload) -> None:
        self.began_at = workload.arrivals[0].job.submitted_at if workload.arrivals else 0
        self.capacity: Counter[str] = Counter()
        for node in workload.nodes:
            if node.ready and not node.unschedulable:
                self.capacity.update(dict(node.allocatable))
        self._changes: list[_Change] = []

    def record(self, event: PodEvent) -> None:
        pods = 1 if event.type == "start" else -1
        last = self._changes[-1] if self._changes else None
        if last and last.job is event.job and last.at == event.at and last.role == event.role:
            last.pods += pods
        else:
            self._changes.append(_Change(event.at, event.job, event.role, pods))

    def busiest_resource(self, ended_at: float) -> str:
        """The one of which jobs used the largest part. Pod slots count only if nothing else was used."""
        used: dict[str, float] = defaultdict(float)
        for change, resource, amount in self._amounts():
            used[resource] += self._of_cluster(resource, amount * self._part_after(change.at, ended_at))
        return max(sorted(used.keys() - {PODS}), key=used.__getitem__, default=PODS)

    def use(self, resource: str) -> dict[str, Steps]:
        """By queue."""
        steps: dict[str, Steps] = defaultdict(list)
        for change, name, amount in self._amounts():
            if name == resource:
                steps[change.job.queue].append((change.at, amount))
        return steps

    def utilization(self, resource: str, ended_at: float) -> dict[str, float]:
        """By queue: its part of the cluster, as the mean from the first arrival to the end."""
        return {
            queue: self._of_cluster(
                resource, sum(step * self._part_after(at, ended_at) for at, step in steps)
            )
            for queue, steps in self.use(resource).items()
        }

    def backlog(self, outcome: Outcome) -> dict[str, Steps]:
        """By queue: the jobs that have arrived, have not ended, and run no pod."""
        steps: dict[str, Steps] = defaultdict(list)
        running: Counter[int] = Counter()
        for change in self._changes:
            was_waiting = not running[change.job.id]
            running[change.job.id] += change.pods
            if step := (not running[change.job.id]) - was_waiting:
                steps[change.job.queue].append((change.at, step))
        for result in outcome.jobs:
            steps[result.job.queue].append((result.job.submitted_at, 1))
            if result.finished_at is not None:
                steps[result.job.queue].append((result.finished_at, -1))
        return steps

    def _amounts(self) -> Iterator[tuple[_Change, str, Amount]]:
        for change in self._changes:
            for resource, amount in change.job.gang.role(change.role).shape.requests:
                yield change, resource, amount * change.pods

    def _of_cluster(self, resource: str, amount: float) -> float:
        """Only cordoned nodes may have the resource, for pods that tolerate the cordon."""
        return amount / capacity if (capacity := self.capacity[resource]) else 0

    def _part_after(self, at: float, ended_at: float) -> float:
        """A run of one instant is measured by the state that it leaves."""
        return (ended_at - at) / (ended_at - self.began_at) if ended_at > self.began_at else 1
