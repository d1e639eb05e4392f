"""Guesses when waiting jobs will start, by running the engine forward. A guess is no promise."""

import heapq
from collections.abc import Callable
from math import inf

from phalanx.engine.pool import Pool
from phalanx.model.jobs import Job, Presence
from phalanx.model.plans import Decision, Evict, GiveUpRepair, Start


def time_limit(job: Job) -> float | None:
    return job.time_limit_seconds


def estimate_starts(
    pool: Pool,
    now: float,
    max_cycles: int = 2000,
    run_seconds: Callable[[Job], float | None] = time_limit,
    goes_on: Callable[[], bool] = lambda: True,
) -> dict[int, float]:
    """By job id, if nothing else arrives and each job runs for `run_seconds` (None: for ever).

    It uses up the pool, so pass a fork. A job that does not start within `max_cycles` has no estimate.
    `goes_on` is asked before each cycle, so the caller can make it wait or stop.
    """
    return _Forward(pool, now, run_seconds).run(max_cycles, goes_on)


class _Forward:
    def __init__(self, pool: Pool, now: float, run_seconds: Callable[[Job], float | None]) -> None:
        self._pool = pool
        self._now = now
        self._run_seconds = run_seconds
        self._starts: dict[int, float] = {}
        self._running: set[int] = set()
        self._events: list[tuple[float, int]] = []
        """When to look at a job again."""
        for job in pool.placed_jobs():
            self._watch(job.id)
            if pool.progress(job.id).started_at is not None:
                self._running.add(job.id)

    def run(self, max_cycles: int, goes_on: Callable[[], bool]) -> dict[int, float]:
        for _ in range(max_cycles):
            if not goes_on():
                break
            while self._events and self._events[0][0] <= self._now:
                self._advance(heapq.heappop(self._events)[1])
            plan = self._pool.schedule(self._now)
            for decision in plan.decisions:
                self._follow(decision)
            upcoming = min(
                self._events[0][0] if self._events else inf, inf if plan.wake_at is None else plan.wake_at
            )
            if upcoming == inf or not self._pool.has_waiting_units():
                break
            self._now = max(self._now, upcoming)
        return self._starts

    def _follow(self, decision: Decision) -> None:
        if isinstance(decision, Start):
            if decision.job_id not in self._running:
                self._starts.setdefault(decision.job_id, self._now)
            self._watch(decision.job_id)
        elif isinstance(decision, GiveUpRepair):
            self._watch(decision.job_id)
        elif isinstance(decision, Evict):
            for job_id in dict.fromkeys(victim.job_id for victim in decision.victims):
                self._watch(job_id)

    def _watch(self, job_id: int) -> None:
        job, progress = self._pool.job(job_id), self._pool.progress(job_id)
        assert job
        if any(pod.presence is Presence.LEAVING for pod in progress.pods):
            heapq.heappush(
                self._events, (self._now + max(role.grace_seconds for role in job.gang.roles), job_id)
            )
        if (ends_at := self._ends_at(job)) < inf:
            heapq.heappush(self._events, (ends_at, job_id))

    def _ends_at(self, job: Job) -> float:
        started_at, seconds = self._pool.progress(job.id).started_at, self._run_seconds(job)
        return inf if started_at is None or seconds is None else started_at + seconds

    def _advance(self, job_id: int) -> None:
        """The job ends, or its leaving pods have gone and can start again."""
        if (job := self._pool.job(job_id)) is None:
            return
        progress = self._pool.progress(job_id)
        left = {(pod.role, pod.index) for pod in progress.pods if pod.presence is Presence.LEAVING}
        if self._ends_at(job) <= self._now:
            self._pool.remove(job_id)
        elif left:
            self._pool.put(job, progress.after_leaving(left))
