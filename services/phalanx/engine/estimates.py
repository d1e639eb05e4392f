"""Guesses when waiting jobs will start, by running the engine forward. A guess is no promise."""

import heapq
from collections.abc import Callable
from math import inf

from phalanx.engine.pool import Pool
from phalanx.model.jobs.gangs import Job
from phalanx.model.life.playing import Life
from phalanx.model.life.rules import deadline
from phalanx.model.scheduling.plans import Start


def estimate_starts(
    pool: Pool,
    now: float,
    max_cycles: int = 2000,
    run_seconds: Callable[[Job], float | None] = lambda job: job.time_limit_seconds,
    goes_on: Callable[[], bool] = lambda: True,
) -> dict[int, float]:
    """By job id, if nothing else arrives and each job runs for `run_seconds` (None: for ever).

    It uses up the pool, so pass a fork. A job that does not start within `max_cycles` has no estimate.
    `goes_on` is asked before each cycle, so the caller can make it wait or stop.
    """
    starts: dict[int, float] = {}
    agenda: list[tuple[float, int]] = []
    had_started = {job.id for job in pool.placed_jobs() if pool.progress(job.id).started_at is not None}

    def watch(job_id: int) -> None:
        life = pool.life(job_id)
        assert life is not None
        if life.leaving:
            heapq.heappush(agenda, (now + max(role.grace_seconds for role in life.job.gang.roles), job_id))
        heapq.heappush(agenda, (ends_at(life), job_id))

    def ends_at(life: Life) -> float:
        return deadline(life.started_at, run_seconds(life.job))

    for job in pool.placed_jobs():
        watch(job.id)
    for _ in range(max_cycles):
        if not goes_on():
            break
        while agenda and agenda[0][0] <= now:
            if (life := pool.life(heapq.heappop(agenda)[1])) and ends_at(life) <= now:
                pool.remove(life.job.id)
            elif life and life.leaving:
                pool.let_go(life.job.id)
        plan = pool.schedule(now)
        for decision in plan.decisions:
            if isinstance(decision, Start) and decision.job_id not in had_started:
                starts.setdefault(decision.job_id, now)
            for job_id in {victim.job_id for victim in getattr(decision, "victims", ())} or {decision.job_id}:
                watch(job_id)
        upcoming = min(agenda[0][0] if agenda else inf, inf if plan.wake_at is None else plan.wake_at)
        if upcoming == inf or not pool.has_waiting_units():
            break
        now = max(now, upcoming)
    return starts
