"""Leases the calls that a job's rows ask for, so that no other binder makes them meanwhile."""

from collections.abc import Mapping

from phalanx.binder.orders import Call, weight
from phalanx.model.life import lifecycle, members
from phalanx.model.life.records import JobRecord, Moment, PodRecord, PodState
from phalanx.model.life.timers import Work, leasable_at, needs_vetting, owed

LEASE_SECONDS = 5
"""A binder sends nothing later than this after it began to lease."""


def review_evictions(job: JobRecord, askers: Mapping[int, bool], at: Moment) -> None:
    """Spare the victims whose eviction has become useless, or has been refused for too long.

    `askers` has the jobs that still hold room, and whether Kubernetes would accept their pods.
    """
    if not any(pod.may_stay for pod in job.pods):
        return
    is_whole = lifecycle.makes_minimum(job, job.present)
    for pod in job.pods:
        if not pod.may_stay or (pod.busy_until or 0) > at.now:
            continue
        if (pod.evict_until or 0) <= at.now:
            members.spare(job, pod, at, protected=True)
        elif pod.for_job_id and pod.for_job_id not in askers and is_whole:
            members.spare(job, pod, at, protected=False)


def lease(
    job: JobRecord,
    askers: Mapping[int, bool],
    at: Moment,
    timeout_seconds: float,
    most: int,
    *,
    may_start: bool = True,
) -> list[Call]:
    calls: list[Call] = []
    # A large gang takes several leases. The first has a pod of each role, for the dry runs.
    leaders = {pod.role: pod for pod in reversed(job.pods) if pod.state is PodState.PLACED}
    for pod in dict.fromkeys([*reversed(leaders.values()), *job.pods]):
        if most <= 0:
            break
        if (work := owed(pod)) is None or leasable_at(pod, work) > at.now:
            continue
        if work is Work.START and not (may_start and job.unknown_since is None):
            continue
        if work is Work.EVICT and askers.get(pod.for_job_id or 0) is False:
            continue
        calls.append(Call(work, pod, pod.doubt_until))
        most -= weight(pod)
        pod.leases += 1
        pod.busy_until = at.now + LEASE_SECONDS + timeout_seconds
        if work is Work.START:
            pod.doubt_until = pod.busy_until
    return calls


def to_vet(job: JobRecord) -> list[PodRecord]:
    held = [pod for pod in job.pods if pod.state is PodState.HELD] if needs_vetting(job) else []
    return list({pod.role: pod for pod in held}.values())
