"""Loans: units that run on room which a head waits for."""

from math import inf

from phalanx.engine.backfill.reservation import Reservation
from phalanx.engine.eviction.protection import is_never_a_victim, may_go_whole
from phalanx.engine.placement.units import Unit
from phalanx.engine.state.state import State
from phalanx.model.scheduling.policy import BackfillMode, Policy


def may_borrow(unit: Unit, policy: Policy) -> bool:
    """Room is lent only to what could be evicted from it."""
    could_go = (
        not (unit.spec.grows_by_subgroups or unit.job.gang.evicted_whole)
        if unit.surplus
        else may_go_whole(unit.spec.fewest_pods, policy)
    )
    return could_go and not is_never_a_victim(unit.job)


def lends_nothing(head: Reservation, policy: Policy) -> bool:
    return policy.backfill.mode is BackfillMode.SAFE or head.draining


def lends(head: Reservation, unit: Unit, policy: Policy) -> bool:
    if lends_nothing(head, policy):
        return False
    return may_borrow(unit, policy) and (head.preempts or head.promise is None)


def may_call_in_loans(state: State, head: Reservation, now: float) -> bool:
    backfill, since = state.policy.backfill, state.memory.draining_since.get(head.unit.job.id, inf)
    return backfill.mode is BackfillMode.PREEMPT or now >= since + backfill.drain_seconds


def follow_drain_clock(state: State, head: Reservation, now: float) -> None:
    """It starts when the head begins to drain, and runs while one of the loans of that time is left."""
    clocks, job_id, loans = state.memory.draining_since, head.unit.job.id, head.loans()
    if job_id in clocks and not any(pod.since <= clocks[job_id] for pod in loans):
        del clocks[job_id]
    if head.draining and loans:
        clocks.setdefault(job_id, now)
