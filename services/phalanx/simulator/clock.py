"""Runs the engine on a virtual clock.

At each instant pods finish, then jobs arrive, then the engine runs until it has nothing more to do.
"""

import heapq
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from enum import IntEnum
from itertools import count
from math import inf
from typing import Any, Literal

from msgspec import structs

from phalanx.engine import Pool
from phalanx.model.jobs.commands import JobKey
from phalanx.model.jobs.gangs import NOT_STARTED, PlacedPod
from phalanx.model.jobs.predictions import RunTimes
from phalanx.model.life.playing import Life
from phalanx.model.life.records import Reason
from phalanx.model.scheduling.plans import Evict, Start, Victim
from phalanx.simulator.outcome import JobOutcome, OnEvent, OnProgress, Outcome, PodEvent
from phalanx.simulator.workload import Arrival, Workload

_PROGRESS_EVERY = 200


class _Due(IntEnum):
    """In the order in which they happen at one instant, so a pod that ends at its limit has succeeded."""

    FINISH = 1
    GONE = 2
    TIME_LIMIT = 3


class _Life(Life):
    __slots__ = ("arrival", "awaited", "outcome")

    def __init__(self, arrival: Arrival) -> None:
        super().__init__(arrival.job)
        self.arrival, self.outcome = arrival, JobOutcome(arrival.job)
        self.awaited = arrival.depends_on
        """The jobs that it depends on and that have not succeeded."""

    @property
    def has_ended(self) -> bool:
        return self.outcome.finished_at is not None


def simulate(
    workload: Workload, on_event: OnEvent | None = None, on_progress: OnProgress | None = None
) -> Outcome:
    return Simulation(workload, on_event, on_progress).run()


class Simulation:
    def __init__(self, workload: Workload, on_event: OnEvent | None, on_progress: OnProgress | None) -> None:
        self.pool = Pool(workload.policy, workload.queues)
        for node in workload.nodes:
            self.pool.put_node(node)
        self.now = 0.0
        self._arrivals = workload.arrivals
        self._arrived = 0
        self._on_event = on_event
        self._on_progress = on_progress
        self._lives: dict[int, _Life] = {}
        self._agenda: list[tuple[float, _Due, int, _Life, Sequence[PlacedPod]]] = []
        self._order = count()
        self._wake_at: float | None = None
        self._ended = 0
        self._run_times = RunTimes()
        self._last_event_at = 0.0
        self._succeeded: dict[JobKey, bool] = {}
        self._dependents: defaultdict[JobKey, list[_Life]] = defaultdict(list)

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
        while self._schedule() == self.now:
            pass
        return True

    def _schedule(self) -> float | None:
        plan = self.pool.schedule(self.now)
        hit: dict[_Life, None] = {}
        for decision in plan.decisions:
            if isinstance(decision, Start):
                self._start(self._lives[decision.job_id], decision)
            elif isinstance(decision, Evict):
                for victim in decision.victims:
                    self._evict(victim, self._lives[decision.job_id])
                    hit[self._lives[victim.job_id]] = None
        for life in hit:
            self._tell_engine(life)
        self._wake_at = plan.wake_at
        return plan.wake_at

    def _happen(self, due: _Due, life: _Life, pods: Sequence[PlacedPod]) -> None:
        if due is _Due.GONE:
            life.leaving.remove(pods[0])
            self._last_event_at = self.now
            self._tell_engine(life)
        elif life.has_ended:
            return
        elif due is _Due.TIME_LIMIT:
            if life.deadline <= self.now:
                message = f"ran for its time limit of {life.job.time_limit_seconds:g} s"
                self._end(life, "failed", Reason.TIME_LIMIT, message)
        elif finished := [pod for pod in pods if life.running.get((pod.role, pod.index)) is pod]:
            self._finish(life, finished)
            life.done |= {(pod.role, pod.index) for pod in finished}
            if life.is_complete:
                self._end(life, "succeeded")
            else:
                self._tell_engine(life)

    def _arrive(self, arrival: Arrival) -> None:
        job = structs.replace(arrival.job, predicted_seconds=self._run_times.predict(arrival.job))
        life = self._lives[job.id] = _Life(replace(arrival, job=job))
        self._last_event_at = self.now
        if not (arrival.depends_on or arrival.held):
            self.pool.put(life.job, NOT_STARTED)
            return
        for name in arrival.depends_on:
            self._dependents[life.arrival.key_of(name)].append(life)
        if self._check_dependencies(life):
            self._wake_dependents(life)

    def _start(self, life: _Life, start: Start) -> None:
        now, outcome = self.now, life.outcome
        starts_the_clock, pods = life.started_at is None, life.start(start.pods, now)
        self._log("start", life, pods)
        outcome.state = "running"
        if outcome.started_at is None:
            outcome.started_at = now
        runtime, limit = life.arrival.runtime_seconds, life.job.time_limit_seconds
        if runtime is not None:
            self._plan(now + runtime, _Due.FINISH, life, pods)
        if starts_the_clock and limit is not None:
            is_fixed = life.job.gang.min_available == life.job.gang.replicas
            if not (is_fixed and runtime is not None and runtime <= limit):
                self._plan(life.deadline, _Due.TIME_LIMIT, life, ())

    def _evict(self, victim: Victim, asker: _Life) -> None:
        life = self._lives[victim.job_id]
        seconds = life.arrival.termination_seconds
        pod = life.stop((victim.role, victim.index), lingers=seconds > 0)
        life.outcome.evicted_pods += 1
        life.outcome.lost_work_seconds += self.now - pod.since
        self._log("evict", life, [pod], asker.job, victim.ground)
        if seconds:
            self._plan(self.now + seconds, _Due.GONE, life, [pod])

    def _finish(self, life: _Life, pods: Sequence[PlacedPod]) -> None:
        for pod in pods:
            del life.running[pod.role, pod.index]
        self._log("finish", life, pods)

    def _end(self, life: _Life, state: str, reason: str = "", message: str = "") -> None:
        self._close(life, state, reason, message)
        self._wake_dependents(life)

    def _close(self, life: _Life, state: str, reason: str, message: str) -> None:
        self._finish(life, list(life.running.values()))
        if life.started_at is not None:
            self._run_times.record(life.job, self.now - life.started_at)
        outcome = life.outcome
        outcome.state, outcome.reason, outcome.message, outcome.finished_at = state, reason, message, self.now
        life.done, life.running = frozenset(), {}
        self._tell_engine(life)
        self._succeeded[life.arrival.key] = state == "succeeded"
        self._ended += 1
        if self._on_progress and self._ended % _PROGRESS_EVERY == 0:
            self._on_progress(self._ended)

    def _wake_dependents(self, life: _Life) -> None:
        ended = [life] if self._dependents else []
        while ended:
            waiting = self._dependents.pop(ended.pop().arrival.key, [])
            ended += [each for each in waiting if not each.has_ended and self._check_dependencies(each)]

    def _check_dependencies(self, life: _Life) -> bool:
        """Whether the job fails, because one that it depends on has."""
        results = {name: self._succeeded.get(life.arrival.key_of(name)) for name in life.awaited}
        if failed := next((name for name, succeeded in results.items() if succeeded is False), None):
            self._close(life, "failed", Reason.DEPENDENCY_FAILED, f'it depends on "{failed}", which failed')
            return True
        life.awaited = tuple(name for name, succeeded in results.items() if not succeeded)
        self._tell_engine(life)
        return False

    def _tell_engine(self, life: _Life) -> None:
        if life.has_ended and not life.leaving:
            self.pool.remove(life.job.id)
            return
        if not (life.has_ended or life.running):
            life.outcome.state = "pending"
        life.blocked = life.has_ended or life.arrival.held or bool(life.awaited)
        self.pool.put(life.job, life.progress(self.pool.progress(life.job.id)))

    def _log(
        self, kind: Literal["start", "evict", "finish"], life: _Life, pods: Sequence[PlacedPod], *cause: Any
    ) -> None:
        self._last_event_at = self.now
        if on_event := self._on_event:
            for pod in pods:
                on_event(
                    PodEvent(self.now, kind, life.job, pod.role, pod.index, pod.node, pod.devices, *cause)
                )

    def _plan(self, at: float, due: _Due, life: _Life, pods: Sequence[PlacedPod]) -> None:
        heapq.heappush(self._agenda, (at, due, next(self._order), life, pods))

    def _explain_waits(self) -> None:
        for waiting in self.pool.report(self.now, front=len(self._lives)).front:
            life = self._lives[waiting.job_id]
            outcome = life.outcome
            if waiting.wait:
                outcome.reason, outcome.message = waiting.wait.reason, waiting.wait.message
            elif life.arrival.held:
                outcome.reason, outcome.message = Reason.HELD, "is on hold"
            elif life.awaited:
                outcome.reason, outcome.message = (
                    Reason.DEPENDENCY,
                    f"waits for {', '.join(life.awaited)} to succeed",
                )
