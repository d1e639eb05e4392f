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

from msgspec import structs

from phalanx.engine import Pool
from phalanx.model.commands import JobKey
from phalanx.model.jobs import NOT_STARTED, PlacedPod, Presence
from phalanx.model.plans import Evict, Start, Victim
from phalanx.model.predictions import RunTimes
from phalanx.model.records import Reason
from phalanx.simulator.lives import Life
from phalanx.simulator.outcome import OnEvent, OnProgress, Outcome, PodEvent
from phalanx.simulator.workload import Arrival, Workload

_PROGRESS_EVERY = 200


class _Due(IntEnum):
    """In the order in which they happen at one instant, so a pod that ends at its limit has succeeded."""

    FINISH = 1
    GONE = 2
    TIME_LIMIT = 3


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
        self._lives: dict[int, Life] = {}
        self._agenda: list[tuple[float, _Due, int, Life, Sequence[PlacedPod]]] = []
        self._order = count()
        self._wake_at: float | None = None
        self._ended = 0
        self._run_times = RunTimes()
        self._last_event_at = 0.0
        self._succeeded: dict[JobKey, bool] = {}
        self._dependents: defaultdict[JobKey, list[Life]] = defaultdict(list)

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
        hit: dict[Life, None] = {}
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

    def _happen(self, due: _Due, life: Life, pods: Sequence[PlacedPod]) -> None:
        if due is _Due.GONE:
            life.leaving = tuple(pod for pod in life.leaving if pod is not pods[0])
            self._last_event_at = self.now
            self._tell_engine(life)
        elif life.has_ended:
            return
        elif due is _Due.TIME_LIMIT:
            limit = life.job.time_limit_seconds
            if (
                life.clock_started_at is not None
                and limit is not None
                and life.clock_started_at + limit <= self.now
            ):
                self._end(life, "failed", Reason.TIME_LIMIT, f"ran for its time limit of {limit:g} s")
        elif finished := life.still_running(pods):
            self._finish(life, finished)
            life.done |= {(pod.role, pod.index) for pod in finished}
            if life.has_succeeded:
                self._end(life, "succeeded")
            else:
                self._tell_engine(life)

    def _arrive(self, arrival: Arrival) -> None:
        job = structs.replace(arrival.job, predicted_seconds=self._run_times.predict(arrival.job))
        life = self._lives[job.id] = Life(replace(arrival, job=job))
        self._last_event_at = self.now
        if not (arrival.depends_on or arrival.held):
            self.pool.put(life.job, NOT_STARTED)
            return
        life.awaited = arrival.depends_on
        for name in arrival.depends_on:
            self._dependents[life.arrival.key_of(name)].append(life)
        if self._check_dependencies(life):
            self._wake_dependents(life)

    def _start(self, life: Life, start: Start) -> None:
        now, outcome = self.now, life.outcome
        pods = [PlacedPod(pod.role, pod.index, pod.node, now) for pod in start.pods]
        for pod in pods:
            life.running[pod.role, pod.index] = pod
            if self._on_event:
                self._on_event(PodEvent(now, "start", life.job, pod.role, pod.index, pod.node))
        self._last_event_at = now
        outcome.state = "running"
        if outcome.started_at is None:
            outcome.started_at = now
        runtime, limit = life.arrival.runtime_seconds, life.job.time_limit_seconds
        if runtime is not None:
            self._plan(now + runtime, _Due.FINISH, life, pods)
        if life.clock_started_at is None:
            life.clock_started_at = now
            ends_sooner = runtime is not None and limit is not None and runtime <= limit
            if limit is not None and not (
                ends_sooner and life.job.gang.min_available == life.job.gang.replicas
            ):
                self._plan(now + limit, _Due.TIME_LIMIT, life, ())

    def _evict(self, victim: Victim, asker: Life) -> None:
        life = self._lives[victim.job_id]
        pod = life.running.pop((victim.role, victim.index))
        life.outcome.evicted_pods += 1
        life.outcome.lost_work_seconds += self.now - pod.since
        self._last_event_at = self.now
        if self._on_event:
            self._on_event(
                PodEvent(self.now, "evict", life.job, pod.role, pod.index, pod.node, asker.job, victim.ground)
            )
        if seconds := life.arrival.termination_seconds:
            life.leaving += (structs.replace(pod, presence=Presence.LEAVING),)
            self._plan(self.now + seconds, _Due.GONE, life, life.leaving[-1:])
        if not life.running:
            life.clock_started_at = None

    def _finish(self, life: Life, pods: Sequence[PlacedPod]) -> None:
        self._last_event_at = self.now
        for pod in pods:
            del life.running[pod.role, pod.index]
            if self._on_event:
                self._on_event(PodEvent(self.now, "finish", life.job, pod.role, pod.index, pod.node))

    def _end(self, life: Life, state: str, reason: str = "", message: str = "") -> None:
        self._close(life, state, reason, message)
        self._wake_dependents(life)

    def _close(self, life: Life, state: str, reason: str, message: str) -> None:
        self._finish(life, list(life.running.values()))
        if life.clock_started_at is not None:
            self._run_times.record(life.job, self.now - life.clock_started_at)
        outcome = life.outcome
        outcome.state, outcome.reason, outcome.message, outcome.finished_at = state, reason, message, self.now
        life.done, life.running = frozenset(), {}
        self._tell_engine(life)
        self._succeeded[life.arrival.key] = state == "succeeded"
        self._ended += 1
        if self._on_progress and self._ended % _PROGRESS_EVERY == 0:
            self._on_progress(self._ended)

    def _wake_dependents(self, life: Life) -> None:
        ended = [life] if self._dependents else []
        while ended:
            waiting = self._dependents.pop(ended.pop().arrival.key, [])
            ended += [each for each in waiting if not each.has_ended and self._check_dependencies(each)]

    def _check_dependencies(self, life: Life) -> bool:
        """Whether the job fails, because one that it depends on has."""
        results = {name: self._succeeded.get(life.arrival.key_of(name)) for name in life.awaited}
        if failed := next((name for name, succeeded in results.items() if succeeded is False), None):
            self._close(life, "failed", Reason.DEPENDENCY_FAILED, f'it depends on "{failed}", which failed')
            return True
        life.awaited = tuple(name for name, succeeded in results.items() if not succeeded)
        self._tell_engine(life)
        return False

    def _tell_engine(self, life: Life) -> None:
        if life.has_ended and not life.leaving:
            self.pool.remove(life.job.id)
            return
        if not (life.has_ended or life.running):
            life.outcome.state = "pending"
        self.pool.put(life.job, life.progress(self.pool.progress(life.job.id)))

    def _plan(self, at: float, due: _Due, life: Life, pods: Sequence[PlacedPod]) -> None:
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
