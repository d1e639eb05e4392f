"""A job's life with no cluster behind it, as the simulator, the estimates and `phalanx plan` play it."""

from collections.abc import Iterable

from msgspec import structs

from phalanx.model.jobs.gangs import NOT_STARTED, Job, PlacedPod, Presence, Progress
from phalanx.model.jobs.slots import Slot
from phalanx.model.life.rules import deadline, is_complete, waits_for_its_old_pods
from phalanx.model.scheduling.plans import Placement


class Life:
    __slots__ = ("absent", "blocked", "done", "job", "leaving", "running", "started_at")

    def __init__(self, job: Job, so_far: Progress = NOT_STARTED) -> None:
        self.job = job
        self.running = {(pod.role, pod.index): pod for pod in so_far.pods if pod.presence is Presence.ACTIVE}
        self.leaving = [pod for pod in so_far.pods if pod.presence is Presence.LEAVING]
        self.done = so_far.done
        self.absent = so_far.absent.difference((pod.role, pod.index) for pod in self.leaving)
        self.started_at = so_far.started_at
        self.blocked = so_far.blocked and not self.leaving

    @property
    def is_complete(self) -> bool:
        return is_complete(self.job.gang, self.done)

    @property
    def deadline(self) -> float:
        return deadline(self.started_at, self.job.time_limit_seconds)

    def start(self, placements: Iterable[Placement], now: float) -> list[PlacedPod]:
        pods = [PlacedPod(pod.role, pod.index, pod.node, now, devices=pod.devices) for pod in placements]
        self.running.update(((pod.role, pod.index), pod) for pod in pods)
        self.started_at = now if self.started_at is None else self.started_at
        return pods

    def stop(self, slot: Slot, *, lingers: bool) -> PlacedPod:
        """A pod that lingers keeps its room until it is taken out of `leaving`."""
        pod = structs.replace(self.running.pop(slot), presence=Presence.LEAVING)
        self.leaving += [pod] if lingers else []
        self.started_at = self.started_at if self.running else None
        return pod

    def progress(self, planned: Progress) -> Progress:
        """`planned` is the engine's own view, from which the room that is held for the job is kept."""
        held = () if self.blocked else tuple(pod for pod in planned.pods if pod.presence is Presence.HELD)
        waits = waits_for_its_old_pods(self.job.gang, len(self.running), len(self.leaving))
        pods, hold_until = (
            (*self.running.values(), *held, *self.leaving),
            planned.hold_until if held else None,
        )
        return Progress(
            pods,
            self.done,
            self.absent,
            self.started_at,
            None,
            hold_until,
            self.blocked or waits,
            planned.avoided,
            planned.cluster,
            planned.unknown,
        )
