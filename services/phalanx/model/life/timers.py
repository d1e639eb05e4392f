"""When a job next needs looking at, and what a binder owes its pods."""

from enum import StrEnum
from math import inf

from phalanx.model.life.records import ON_A_NODE, JobRecord, Moment, PodRecord, PodState, Stop

OVERDUE_SECONDS = 2
"""Work is announced through Kafka. If it is still not leased after this long, any binder takes it."""


class Work(StrEnum):
    START = "start"
    """Create the pod, or bind it if it is native."""
    LOOK = "look"
    """It is no longer wanted, and a create or bind had no answer: find out whether it exists."""
    EVICT = "evict"
    HALT = "halt"
    DELETE = "delete"


def owed(pod: PodRecord) -> Work | None:
    if pod.state is PodState.PLACED and pod.stop is not None:
        return Work.LOOK
    if pod.state is PodState.PLACED:
        return None if pod.kept else Work.START
    if pod.stop is None or pod.stop_sent or not (pod.state in ON_A_NODE or pod.is_unwanted):
        return None
    return {Stop.EVICT: Work.EVICT, Stop.HALT: Work.HALT}.get(pod.stop, Work.DELETE)


def leasable_at(pod: PodRecord, work: Work) -> float:
    return max(pod.busy_until or 0, (pod.doubt_until or 0) if work is Work.LOOK else 0)


def needs_vetting(job: JobRecord) -> bool:
    return job.hold_until is not None and not job.vetted


def has_work(job: JobRecord, now: float) -> bool:
    return needs_vetting(job) or any(
        (work := owed(pod)) is not None and leasable_at(pod, work) <= now for pod in job.pods
    )


def backoff_seconds(setbacks: int, at: Moment) -> float:
    return min(at.backoff_seconds * 2.0 ** min(setbacks - 1, 30), at.max_backoff_seconds) if setbacks else 0


def next_due(job: JobRecord, at: Moment) -> float | None:
    if job.unknown_since is not None and not any(pod.stop and owed(pod) for pod in job.pods):
        return job.not_before
    times = [job.not_before, job.draining_until, job.suspect_until]
    if not job.finished and job.deadline < inf:
        times.append(job.deadline if job.is_warned else job.warned_at)
    if needs_vetting(job):
        times.append(at.now + OVERDUE_SECONDS)
    for pod in job.pods:
        if (work := owed(pod)) is not None:
            ready_at = leasable_at(pod, work)
            times.append(ready_at if ready_at > at.now else at.now + OVERDUE_SECONDS)
        elif pod.stop is Stop.HALT and pod.is_leaving:
            times.append(pod.evict_until)
        if pod.is_member and not pod.kept:
            times.append(pod.protected_until)
            if pod.state is not PodState.RUNNING and pod.placed_at and job.start_timeout_seconds is not None:
                times.append(pod.placed_at + job.start_timeout_seconds)
    return min((time for time in times if time is not None), default=None)
