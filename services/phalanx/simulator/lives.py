"""One simulated job: its pods, and what the engine is told about them."""

from collections.abc import Iterable

from phalanx.model.jobs import PlacedPod, Presence, Progress, Slot
from phalanx.simulator.outcome import JobOutcome
from phalanx.simulator.workload import Arrival


class Life:
    __slots__ = ("arrival", "awaited", "clock_started_at", "done", "job", "leaving", "outcome", "running")

    def __init__(self, arrival: Arrival) -> None:
        self.arrival = arrival
        self.job = arrival.job
        self.outcome = JobOutcome(arrival.job)
        self.running: dict[Slot, PlacedPod] = {}
        self.leaving: tuple[PlacedPod, ...] = ()
        self.done: frozenset[Slot] = frozenset()
        self.clock_started_at: float | None = None
        """The start of its time limit."""
        self.awaited: tuple[str, ...] = ()
        """The jobs that it depends on and that have not succeeded."""

    @property
    def has_ended(self) -> bool:
        return self.outcome.finished_at is not None

    @property
    def has_succeeded(self) -> bool:
        """Once all its pods have, those of auxiliary roles aside."""
        gang = self.job.gang
        main = {role.name: role.replicas for role in gang.roles if not role.auxiliary}
        if not main or len(main) == len(gang.roles):
            return len(self.done) == gang.replicas
        return sum(name in main for name, _ in self.done) == sum(main.values())

    def still_running(self, pods: Iterable[PlacedPod]) -> list[PlacedPod]:
        return [pod for pod in pods if self.running.get((pod.role, pod.index)) is pod]

    def progress(self, planned: Progress) -> Progress:
        """`planned` is the engine's own view, from which the job's holds are kept."""
        held = () if self.has_ended else tuple(pod for pod in planned.pods if pod.presence is Presence.HELD)
        return Progress(
            pods=(*self.running.values(), *held, *self.leaving),
            done=self.done,
            started_at=self.clock_started_at,
            hold_until=planned.hold_until if held else None,
            blocked=self.has_ended or self.arrival.held or bool(self.awaited),
        )
