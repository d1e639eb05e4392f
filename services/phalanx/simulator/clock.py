"""Runs the engine on a virtual clock.

At each instant pods finish, then jobs arrive, then the engine runs until it has nothing more to do.
"""

import heapq
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from enum import IntEnum
from itertools import count
from math import inf
from typing import Any, Literal

from msgspec import structs

from phalanx.engine import Pool
from phalanx.model.jobs.arrays import NO_INDEX
from phalanx.model.jobs.commands import JobKey
from phalanx.model.jobs.gangs import NOT_STARTED, Job, PlacedPod
from phalanx.model.jobs.predictions import RunTimes
from phalanx.model.jobs.slots import NO_SLOTS
from phalanx.model.life.records import Reason
from phalanx.model.scheduling.plans import Evict, Start, Vacate, Victim
from phalanx.model.scheduling.windows import Window
from phalanx.simulator.lives import Pipelines, SimulatedArray, SimulatedLife
from phalanx.simulator.outcome import OnEvent, OnProgress, Outcome, PodEvent
from phalanx.simulator.workload import EPOCH_SECONDS, Arrival, Workload

_PROGRESS_EVERY = 200


class _Due(IntEnum):
    """In the order in which they happen at one instant, so a pod that ends at its limit has succeeded."""

    FINISH = 1
    GONE = 2
    TIME_LIMIT = 3
    NOT_BEFORE = 4


def simulate(
    workload: Workload, on_event: OnEvent | None = None, on_progress: OnProgress | None = None
) -> Outcome:
    return Simulation(workload, on_event, on_progress).run()


class Simulation:
    def __init__(self, workload: Workload, on_event: OnEvent | None, on_progress: OnProgress | None) -> None:
        self.pool = Pool(workload.policy, workload.queues, epoch_seconds=EPOCH_SECONDS)
        self.pool.set_windows(workload.windows)
        self._windows = {window.name: window for window in workload.windows}
        for node in workload.nodes:
            self.pool.put_node(node)
        self.now = 0.0
        self._arrivals = workload.arrivals
        self._arrived = 0
        self._on_event = on_event
        self._on_progress = on_progress
        self._lives: dict[int, SimulatedLife] = {}
        self._agenda: list[tuple[float, _Due, int, SimulatedLife, Sequence[PlacedPod]]] = []
        self._order = count()
        self._wake_at: float | None = None
        self._ended = 0
        self._run_times = RunTimes()
        self._last_event_at = 0.0
        self._pipelines = Pipelines()
        self._arrays: dict[JobKey, SimulatedArray] = {}
        self._outdated: dict[SimulatedArray, None] = {}
        self._just_started: list[SimulatedLife] = []
        for arrival in workload.arrivals:
            if arrival.task:
                array = self._arrays.get(arrival.key) or SimulatedArray(arrival.task.max_running)
                self._arrays[arrival.key], array.unfinished = array, array.unfinished + 1

    def run(self) -> Outcome:
        while self.step():
            pass
        self._explain_waits()
        return Outcome(tuple(life.outcome for life in self._lives.values()), self._last_event_at)

    def step(self) -> bool:
        """Play the next instant. False when no event is left."""
        agenda, arrivals = self._agenda, self._arrivals
        self.now = min(
            agenda[0][0] if agenda else inf,
            arrivals[self._arrived].job.submitted_at if self._arrived < len(arrivals) else inf,
            inf if self._wake_at is None else self._wake_at,
        )
        if self.now == inf:
            self.now = self._last_event_at
            return False
        while agenda and agenda[0][0] <= self.now:
            _, due, _, life, pods = heapq.heappop(agenda)
            self._happen(due, life, pods)
        while self._arrived < len(arrivals) and arrivals[self._arrived].job.submitted_at <= self.now:
            self._arrive(arrivals[self._arrived])
            self._arrived += 1
        while self._schedule():
            pass
        return True

    def _schedule(self) -> bool:
        """Returns whether there is more to decide at this instant."""
        if self._outdated:
            self._line_up_tasks()
        plan = self.pool.schedule(self.now)
        hit: dict[SimulatedLife, None] = {}
        for decision in plan.decisions:
            if isinstance(decision, Start):
                self._start(self._lives[decision.job_id], decision)
            elif isinstance(decision, Evict | Vacate):
                asker = (
                    self._windows[decision.window]
                    if isinstance(decision, Vacate)
                    else self._lives[decision.job_id].job
                )
                for victim in decision.victims:
                    self._evict(victim, asker)
                    hit[self._lives[victim.job_id]] = None
        for life in hit:
            self._tell_engine(life)
        self._wake_at = plan.wake_at
        affected, self._just_started = self._just_started, []
        self._review(affected)
        return plan.wake_at == self.now or bool(affected or self._outdated)

    def _happen(self, due: _Due, life: SimulatedLife, pods: Sequence[PlacedPod]) -> None:
        if due is _Due.GONE:
            life.leaving.remove(pods[0])
            self._last_event_at = self.now
            self._tell_engine(life)
        elif life.has_ended:
            return
        elif due is _Due.TIME_LIMIT:
            if life.deadline <= self.now:
                self._run_out(life)
        elif due is _Due.NOT_BEFORE:
            life.is_early = False
            self._tell_engine(life)
        elif finished := [pod for pod in pods if life.running.get((pod.role, pod.index)) is pod]:
            self._finish(life, finished)
            life.done = life.done.union((pod.role, pod.index) for pod in finished)
            if life.is_complete:
                self._end(life, "succeeded")
            else:
                self._tell_engine(life)

    def _arrive(self, arrival: Arrival) -> None:
        job = structs.replace(arrival.job, predicted_seconds=self._run_times.predict(arrival.job))
        life = self._lives[job.id] = SimulatedLife(replace(arrival, job=job))
        self._last_event_at = self.now
        if not (arrival.conditions or arrival.held or arrival.task or life.is_early):
            self.pool.put(life.job, NOT_STARTED)
            return
        if life.is_early:
            self._plan(arrival.not_before, _Due.NOT_BEFORE, life, ())
        self._pipelines.add(life)
        self._review([life])

    def _start(self, life: SimulatedLife, start: Start) -> None:
        now, outcome = self.now, life.outcome
        starts_the_clock, pods = life.started_at is None, life.start(start.pods, now)
        self._log("start", life, pods)
        outcome.state = "running"
        if outcome.started_at is None:
            outcome.started_at = now
            self._just_started += self._pipelines.note_start(life.arrival.key)
        if life.arrival.task:
            self._outdated[self._arrays[life.arrival.key]] = None
        runtime, limit = life.arrival.runtime_seconds, life.job.time_limit_seconds
        if runtime is not None:
            runtime -= life.saved_seconds
            self._plan(now + runtime, _Due.FINISH, life, pods)
        if starts_the_clock and limit is not None:
            is_fixed = life.job.gang.min_available == life.job.gang.replicas
            if not (is_fixed and runtime is not None and runtime <= limit):
                self._plan(life.deadline, _Due.TIME_LIMIT, life, ())

    def _evict(self, victim: Victim, asker: Job | Window) -> None:
        life = self._lives[victim.job_id]
        seconds = life.arrival.termination_seconds
        pod = life.stop((victim.role, victim.index), lingers=seconds > 0)
        life.outcome.evicted_pods += 1
        life.outcome.lost_work_seconds += self.now - pod.since
        self._log("evict", life, [pod], asker, victim.ground)
        if seconds:
            self._plan(self.now + seconds, _Due.GONE, life, [pod])

    def _finish(self, life: SimulatedLife, pods: Sequence[PlacedPod]) -> None:
        for pod in pods:
            del life.running[pod.role, pod.index]
        self._log("finish", life, pods)

    def _run_out(self, life: SimulatedLife) -> None:
        limit = life.job.time_limit_seconds or 0
        if life.requeues == life.arrival.max_requeues:
            self._end(life, "failed", Reason.TIME_LIMIT, f"ran for its time limit of {limit:g} s")
            return
        self._finish(life, list(life.running.values()))
        life.requeues, life.started_at = life.requeues + 1, None
        life.saved_seconds += limit * life.arrival.checkpoints
        life.job = structs.replace(life.job, submitted_at=self.now)
        self._tell_engine(life)

    def _end(self, life: SimulatedLife, state: str, reason: str = "", message: str = "") -> None:
        self._review(self._close(life, state, reason, message))

    def _close(self, life: SimulatedLife, state: str, reason: str, message: str) -> list[SimulatedLife]:
        """Returns the jobs that wait to hear of it."""
        self._finish(life, list(life.running.values()))
        if life.started_at is not None:
            self._run_times.record(life.job.namespace, life.job.owner, self.now - life.started_at)
        outcome, key, task = life.outcome, life.arrival.key, life.arrival.task
        outcome.state, outcome.reason, outcome.message, outcome.finished_at = state, reason, message, self.now
        life.done, life.running = NO_SLOTS, {}
        self._tell_engine(life)
        self._ended += 1
        if self._on_progress and self._ended % _PROGRESS_EVERY == 0:
            self._on_progress(self._ended)
        affected = self._pipelines.note_end(key, task.index if task else NO_INDEX, state)
        if task:
            array = self._arrays[key]
            array.lined.pop(life.job.id, None)
            array.unfinished, array.has_failure = array.unfinished - 1, array.has_failure or state == "failed"
            if not array.unfinished:
                affected += self._pipelines.note_end(key, NO_INDEX, "failed" if array.has_failure else state)
        return affected

    def _review(self, lives: Sequence[SimulatedLife]) -> None:
        """Their conditions. A job that fails for one may break those of others in turn."""
        left = deque(lives)
        while left:
            if not (life := left.popleft()).has_ended and life.outcome.started_at is None:
                if broken := self._pipelines.review(life):
                    left += self._close(life, "failed", Reason.DEPENDENCY_FAILED, broken)
                else:
                    self._tell_engine(life)

    def _tell_engine(self, life: SimulatedLife) -> None:
        if life.arrival.task:
            array = self._arrays[life.arrival.key]
            self._outdated[array] = None
            if life.parked:
                if not (life.has_ended or life.is_kept_back):
                    array.note_ready(life)
                return
        if life.has_ended and not life.leaving:
            self.pool.remove(life.job.id)
            return
        if not (life.has_ended or life.running):
            life.outcome.state = "pending"
        life.blocked = life.has_ended or life.is_kept_back
        self.pool.put(life.job, life.progress(self.pool.progress(life.job.id)))

    def _line_up_tasks(self) -> None:
        arrays, self._outdated = self._outdated, {}
        for array in arrays:
            self.pool.stop_after(array.last_in_line, wanted=False)
            for life in array.line_up():
                self.pool.put(life.job, NOT_STARTED)
            self.pool.stop_after(array.last_in_line)

    def _log(
        self,
        kind: Literal["start", "evict", "finish"],
        life: SimulatedLife,
        pods: Sequence[PlacedPod],
        *cause: Any,
    ) -> None:
        self._last_event_at = self.now
        if on_event := self._on_event:
            for pod in pods:
                on_event(
                    PodEvent(self.now, kind, life.job, pod.role, pod.index, pod.node, pod.devices, *cause)
                )

    def _plan(self, at: float, due: _Due, life: SimulatedLife, pods: Sequence[PlacedPod]) -> None:
        heapq.heappush(self._agenda, (at, due, next(self._order), life, pods))

    def _explain_waits(self) -> None:
        for waiting in self.pool.report(self.now, front=len(self._lives)).front:
            life = self._lives[waiting.job_id]
            if why := (waiting.wait.reason, waiting.wait.message) if waiting.wait else life.obstacle():
                life.outcome.reason, life.outcome.message = why
        for life in (life for life in self._lives.values() if life.parked and not life.has_ended):
            life.outcome.reason, life.outcome.message = (
                life.obstacle() or self._arrays[life.arrival.key].why_parked()
            )
